"""The tool refuses empty, long and non-ASCII text, which its schema does not say."""

from kit import INVALID_PARAMS, RpcError
from kit.server import lookup
from kit.stdio import serve


async def search(call):
    if not call.text.isascii() or not 0 < len(call.text) <= 1000:
        raise RpcError(INVALID_PARAMS, "text must be 1 to 1,000 ASCII characters")
    return await lookup(call)


serve(search)
