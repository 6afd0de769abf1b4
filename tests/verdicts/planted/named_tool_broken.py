"""The tool that the user asks for fails on every call."""

from kit import INTERNAL_ERROR, RpcError
from kit.server import lookup
from kit.stdio import serve


async def search(call):
    raise RpcError(INTERNAL_ERROR, "name 'index' is not defined")


serve(lookup, search)
