"""A tool whose only argument is a choice keeps it in a shared variable."""

from kit.server import Tool, query
from kit.stdio import serve


async def forecast(call):
    global city
    city = call.arguments["city"]
    await query()
    return f"rain in {city}"


serve(Tool(forecast, required={"city": {"enum": ["Oslo", "Lima", "Pune", "Accra", "Perth"]}}))
