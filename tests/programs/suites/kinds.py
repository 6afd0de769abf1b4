"""One test for each verdict, for unittest."""

import socket
import time
import unittest

ran: list[str] = []


def sleeps_within(slack: float) -> bool:
    """Whether a short sleep takes less than `slack` longer than it should."""
    began = time.monotonic()
    time.sleep(0.01)
    return time.monotonic() - began < 0.01 + slack


class Kinds(unittest.TestCase):
    def test_broken(self) -> None:
        self.assertEqual(2, 3)

    def test_computing_takes_time(self) -> None:
        began = time.process_time()
        sum(range(1_000_000))
        self.assertGreater(time.process_time() - began, 0.000_1)

    def test_flaky_often(self) -> None:
        self.assertTrue(sleeps_within(0.02))

    def test_flaky_seldom(self) -> None:
        self.assertTrue(sleeps_within(0.9))

    def test_patient(self) -> None:
        self.assertTrue(sleeps_within(60))

    def test_pure(self) -> None:
        ran.append("pure")
        self.assertIn("pure", ran)

    def test_shares_state(self) -> None:
        self.assertTrue(sleeps_within(0.5) and ran)

    @unittest.skip("for good")
    def test_skipped(self) -> None:
        self.fail()

    def test_udp(self) -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.bind(("127.0.0.1", 0))

    def test_z_needs_the_others(self) -> None:
        """It passes for real, and here it runs in a new process, as the test before it stopped."""
        self.assertTrue(ran)
