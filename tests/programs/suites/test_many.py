"""Two hundred tests for pytest. The five whose names start with `test_flaky` are flaky."""

import asyncio
import datetime
import json
import threading
import time
from pathlib import Path

import pytest
from freezegun import freeze_time


async def work(steps: int) -> None:
    """Takes 20 ms for each step."""
    for _ in range(steps):
        await asyncio.sleep(0.02)


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Sends one line back."""
    writer.write(await reader.readline())
    writer.close()


async def echo_all(words: list[bytes]) -> list[bytes]:
    """Sends each word on a connection of its own, and returns them as they come back."""
    answers = []
    async with await asyncio.start_server(echo, "127.0.0.1") as server:

        async def send(word: bytes) -> None:
            reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
            writer.write(word + b"\n")
            answers.append((await reader.readline()).strip())
            writer.close()

        await asyncio.gather(*map(send, words))
    return answers


def in_threads(names: str) -> list[str]:
    """The order in which threads with these names run."""
    order: list[str] = []
    threads = [threading.Thread(target=order.append, args=(name,)) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return order


@pytest.mark.asyncio
async def test_flaky_sleep_then_look() -> None:
    task = asyncio.create_task(work(2))
    await asyncio.sleep(0.1)
    is_done = task.done()
    await task
    assert is_done


@pytest.mark.asyncio
async def test_flaky_deadline() -> None:
    await asyncio.wait_for(work(3), 0.5)


def test_flaky_stopwatch() -> None:
    began = time.monotonic()
    time.sleep(0.05)
    assert time.monotonic() - began < 0.8


def test_flaky_thread_order() -> None:
    assert in_threads("ab") == ["a", "b"]


@pytest.mark.asyncio
async def test_flaky_order_of_answers() -> None:
    assert await echo_all([b"a", b"b"]) == [b"a", b"b"]


@pytest.mark.parametrize("number", range(100))
def test_pure(number: int) -> None:
    assert json.loads(json.dumps([number])) == [number]


@pytest.mark.parametrize("number", range(20))
def test_file(number: int, tmp_path: Path) -> None:
    (tmp_path / "file").write_text(str(number))
    assert (tmp_path / "file").read_text() == str(number)


@pytest.mark.parametrize("number", range(30))
@pytest.mark.asyncio
async def test_generous_deadline(number: int) -> None:
    await asyncio.wait_for(work(1 + number % 3), 10)


@pytest.mark.parametrize("number", range(20))
@pytest.mark.asyncio
async def test_answers_in_any_order(number: int) -> None:
    assert sorted(await echo_all([b"a", b"b%d" % number])) == [b"a", b"b%d" % number]


@pytest.mark.parametrize("names", ["ab", "abc", "abcd"] * 5)
def test_threads_in_any_order(names: str) -> None:
    assert sorted(in_threads(names)) == list(names)


@pytest.mark.parametrize("days", range(10))
def test_frozen_time(days: int) -> None:
    with freeze_time("2020-01-01") as clock:
        time.sleep(0.01)
        clock.tick(datetime.timedelta(days=days))
        assert datetime.datetime.now() == datetime.datetime(2020, 1, 1 + days)
