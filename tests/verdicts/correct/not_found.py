"""One tool works only for a key that a stranger cannot guess."""

from kit.server import lookup, query, text_result
from kit.stdio import serve


async def invoice(call):
    await query()
    if call.text != "INV-2291":
        return text_result(f"no invoice {call.text}", isError=True)
    return f"{call.text} is paid"


serve(lookup, invoice)
