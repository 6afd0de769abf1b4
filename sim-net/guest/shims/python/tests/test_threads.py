import asyncio
import concurrent.futures
import dataclasses
import os
import queue
import socket
import threading
import time
import unittest
import weakref


class Threads(unittest.TestCase):
    def test_workers_sleep_side_by_side(self):
        start = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            list(pool.map(time.sleep, [10] * 8))
        self.assertAlmostEqual(time.monotonic() - start, 20, 1)

    def test_a_worker_wakes_the_event_loop(self):
        async def main():
            return await asyncio.wait_for(asyncio.to_thread(lambda: time.sleep(5) or "done"), 6)

        self.assertEqual(asyncio.run(main()), "done")

    def test_join_times_out_and_then_succeeds(self):
        thread = threading.Thread(target=time.sleep, args=(10,))
        thread.start()
        thread.join(1)
        self.assertTrue(thread.is_alive())
        thread.join()
        self.assertFalse(thread.is_alive())

    def test_queues_and_locks_block(self):
        items, lock = queue.SimpleQueue(), threading.RLock()

        def hold():
            with lock:
                items.put("held")
                time.sleep(5)

        threading.Timer(2, hold).start()
        self.assertRaises(queue.Empty, items.get, timeout=1)
        self.assertEqual(items.get(), "held")
        self.assertFalse(lock.acquire(timeout=1))
        self.assertTrue(lock.acquire())

    def test_real_pipes_between_threads(self):
        reading, writing = os.pipe()
        near, far = socket.socketpair()
        threading.Timer(
            1, lambda: (os.write(writing, b"a\n"), time.sleep(1), far.send(b"b"))
        ).start()
        with open(reading) as reader, near, far:
            self.assertEqual((reader.readline(), near.recv(1)), ("a\n", b"b"))
        os.close(writing)

    def test_waiting_keeps_nothing_alive(self):
        def wait():
            local = threading.Event()
            with socket.create_server(("localhost", 0)) as listener:
                socket.create_connection(listener.getsockname()).close()
            return weakref.ref(local)

        self.assertIsNone(wait()())

    def test_seeded_hashes_leave_value_types_alone(self):
        @dataclasses.dataclass(frozen=True)
        class Point:
            x: int

        class Plain:
            pass

        class Pair(Plain, tuple):
            pass

        class Slotted:
            __slots__ = ()

        self.assertEqual(len({Point(1), Point(1), Pair((1,)), Pair((1,))}), 2)
        self.assertEqual(len({Plain(), Plain(), Slotted(), Slotted()}), 4)
