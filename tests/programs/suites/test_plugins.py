"""What pytest suites commonly lean on."""

import datetime
import multiprocessing
import socket
import time

import pytest
from freezegun import freeze_time


def serve(port: int) -> None:
    """Greets each client."""
    with socket.create_server(("127.0.0.1", port)) as server:
        while True:
            with server.accept()[0] as client:
                client.sendall(b"hello")


def test_server_in_a_process() -> None:
    process = multiprocessing.Process(target=serve, args=(8000,), daemon=True)
    process.start()
    while (client := socket.socket()).connect_ex(("127.0.0.1", 8000)):
        time.sleep(0.01)
    assert client.recv(5, socket.MSG_WAITALL) == b"hello"
    process.kill()
    process.join()
    assert process.exitcode == -9


def test_shared_queue() -> None:
    queue = multiprocessing.SimpleQueue()
    multiprocessing.Process(target=queue.put, args=(1,)).start()
    assert queue.get() == 1


def test_frozen_time() -> None:
    with freeze_time("2020-01-01"):
        time.sleep(0.01)
        assert datetime.datetime.now() == datetime.datetime(2020, 1, 1)


@pytest.mark.xfail
def test_expected_to_fail() -> None:
    raise ValueError
