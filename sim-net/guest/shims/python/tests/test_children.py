import asyncio
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from subprocess import PIPE

# One program for every test, so that one fork server serves them all.
CHILD = [sys.executable, "-c", "import os, signal, sys, time; exec(input())"]


def start(code, **options):
    child = subprocess.Popen(CHILD, **{"stdin": PIPE, "stdout": PIPE, "text": True, **options})
    child.stdin.write(code + "\n")
    child.stdin.flush()
    return child


class Children(unittest.TestCase):
    def test_a_child_shares_the_clock(self):
        began = time.monotonic()
        with start("time.sleep(600); print('out'); sys.exit('err')", stderr=PIPE) as child:
            self.assertEqual(child.communicate(), ("out\n", "err\n"))
        self.assertEqual(child.returncode, 1)
        self.assertAlmostEqual(time.monotonic() - began, 600, delta=10)

    def test_signals(self):
        with start("time.sleep(600)") as child:
            self.assertRaises(subprocess.TimeoutExpired, child.wait, 20)
            child.terminate()
            self.assertEqual(child.wait(), -signal.SIGTERM)
        pause = "signal.signal(15, lambda *_: None); print(flush=1); signal.pause()"
        with start(pause, start_new_session=True) as child:
            child.stdout.readline()
            os.killpg(os.getpgid(child.pid), signal.SIGTERM)
            self.assertEqual(child.wait(), 0)
        with start("print(flush=1); time.sleep(600)", stderr=subprocess.STDOUT) as child:
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", child.stdout.read())
            self.assertEqual(child.wait(), -signal.SIGINT)
        self.assertRaises(ProcessLookupError, os.kill, 1, 0)

    def test_a_child_that_really_dies(self):
        with start("import ctypes; ctypes.CDLL(None)._exit(7)") as child:
            self.assertEqual(child.wait(), 7)

    def test_output_redirected_to_a_file(self):
        with tempfile.TemporaryFile() as file:
            with start("print('kept')", stdout=file) as child:
                child.wait()
            file.seek(0)
            self.assertEqual(file.read(), b"kept\n")

    def test_asyncio_through_a_shell(self):
        async def main():
            child = await asyncio.create_subprocess_shell(
                shlex.join(CHILD), stdin=PIPE, stdout=PIPE
            )
            output, _ = await child.communicate(b"time.sleep(60); print('x' * 200000)\n")
            return len(output), child.returncode

        self.assertEqual(asyncio.run(main()), (200001, 0))

    def test_other_programs_really_run(self):
        self.assertEqual(subprocess.check_output("echo a | tr a b", shell=True), b"b\n")
        self.assertEqual(os.system("exit 3"), 3 << 8)
        with subprocess.Popen(["cat"], stdin=PIPE, stdout=PIPE, bufsize=0) as child:
            for line in (b"one\n", b"two\n"):
                child.stdin.write(line)
                self.assertEqual(child.stdout.readline(), line)
        self.assertRaises(FileNotFoundError, subprocess.Popen, ["no-such-command"])
