"""A shop in front of a payment API. Without the argument `repaired` it has three races."""

import contextlib
import sys
import time
import uuid

import anyio
import httpx2 as httpx
from mcp.server.mcpserver import MCPServer

IS_REPAIRED = "repaired" in sys.argv
server = MCPServer("store", log_level="CRITICAL")
api = httpx.AsyncClient(base_url="https://pay.example.com", timeout=5)
grant = {"access": "", "refresh": "r0", "until": 0}
shelf = {"left": 1}


def lock():
    return anyio.Lock() if IS_REPAIRED else contextlib.nullcontext()


grant_lock, shelf_lock = lock(), lock()


async def credentials():
    async with grant_lock:
        if grant["until"] < time.time():
            reply = await api.post("/token", json={"refresh": grant["refresh"]})
            grant.update(reply.raise_for_status().json(), until=time.time() + 3600)
    return {"Authorization": f"Bearer {grant['access']}"}


@server.tool(annotations={"readOnlyHint": True})
async def customer(name: str) -> str:
    return (await api.get(f"/users/{name}", headers=await credentials())).raise_for_status().text


@server.tool()
async def pay(order: str) -> str:
    headers = {"Idempotency-Key": str(uuid.uuid4())} if IS_REPAIRED else {}
    for _ in range(3):
        with contextlib.suppress(httpx.TransportError):
            reply = await api.post("/charges", json={"order": order}, headers=headers)
            return reply.raise_for_status().text
        await anyio.sleep(0.5)
    raise RuntimeError("no answer from the payment API")


@server.tool()
async def order(order: str) -> str:
    async with shelf_lock:
        if shelf["left"] < 1:
            return "none left"
        await pay(order)
        shelf["left"] -= 1
    return "ordered"


@server.tool(annotations={"readOnlyHint": True})
async def stock() -> str:
    return f"{shelf['left']} left"


server.run()
