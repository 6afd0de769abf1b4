"""These tests run as a guest: `cargo test -p sim-guest` starts them."""

import asyncio
import datetime
import signal
import threading
import time
import unittest


class Time(unittest.TestCase):
    def assert_takes(self, seconds, action):
        start = time.monotonic()
        action()
        elapsed = time.monotonic() - start
        self.assertGreaterEqual(elapsed, seconds)
        self.assertLess(elapsed, seconds * 1.01 + 0.003)

    def test_sleeping_takes_virtual_time(self):
        self.assert_takes(3600, lambda: time.sleep(3600))
        self.assert_takes(0.1, lambda: asyncio.run(asyncio.sleep(0.1)))
        self.assert_takes(60, lambda: threading.Event().wait(60))
        with self.assertRaises(ValueError):
            time.sleep(-1)

    def test_every_calendar_agrees(self):
        now = time.time()
        self.assertEqual(datetime.datetime.now(datetime.timezone.utc).year, 2026)
        self.assertAlmostEqual(datetime.datetime.now().timestamp(), now, 3)
        self.assertAlmostEqual(time.clock_gettime(time.CLOCK_REALTIME), now, 3)
        self.assertEqual(time.gmtime(), time.gmtime(now))
        self.assertEqual(time.strftime("%c"), time.strftime("%c", time.localtime(now)))
        self.assertEqual(datetime.date.today(), datetime.date.fromtimestamp(now))

    def test_equal_timers_fire_in_order(self):
        async def main():
            fired = []
            for number in range(20):
                asyncio.get_running_loop().call_later(1, fired.append, number)
            await asyncio.sleep(2)
            return fired

        self.assertEqual(asyncio.run(main()), list(range(20)))

    def test_a_loop_that_spins_reaches_its_timer(self):
        async def main():
            timer = asyncio.ensure_future(asyncio.sleep(0.02))
            while not timer.done():
                await asyncio.sleep(0)

        self.assert_takes(0.02, lambda: asyncio.run(main()))

    def test_a_loop_that_watches_the_clock_ends(self):
        def spin():
            end = time.monotonic() + 0.02
            while time.monotonic() < end:
                pass

        self.assert_takes(0.02, spin)

    def test_an_alarm_interrupts_a_wait(self):
        def ring(*_):
            raise TimeoutError

        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, ring))
        signal.alarm(100)
        self.assertEqual(signal.alarm(5), 100)
        self.assert_takes(5, lambda: self.assertRaises(TimeoutError, time.sleep, 60))
