"""Ordinary pytest tests, one of which fails on a slow machine."""

import asyncio

import anyio
import pytest


async def handshake(connected: asyncio.Event) -> None:
    """Takes a few turns of the event loop, then waits for ever."""
    for _ in range(3):
        await asyncio.sleep(0)
    connected.set()
    await asyncio.Event().wait()


@pytest.mark.asyncio
async def test_flaky() -> None:
    connected = asyncio.Event()
    with anyio.move_on_after(0.2):
        await handshake(connected)
    assert connected.is_set()


@pytest.mark.asyncio
async def test_sound() -> None:
    connected = asyncio.Event()
    task = asyncio.create_task(handshake(connected))
    await asyncio.wait_for(connected.wait(), 20)
    task.cancel()


@pytest.mark.anyio
async def test_an_hour_passes() -> None:
    await anyio.to_thread.run_sync(print, "captured")
    await anyio.sleep(3600)
