"""Prints what a program can learn about where and when it runs."""

import datetime
import os
import pathlib
import platform
import resource
import subprocess
import sys
import tempfile
import threading
import traceback


def print_ids():
    print(threading.get_native_id(), threading.current_thread().native_id)


print(*map(os.getenv, ["TZ", "LANG", "FOLDER", "PWD"]), sys.argv[1], sys.orig_argv[1:], os.getcwd())
print(pathlib.Path().resolve(), tempfile.mkdtemp(), subprocess.check_output("pwd"))
with open("/dev/urandom", "rb") as device:
    print(device.read(8))
print(datetime.date.today(), datetime.datetime.now().astimezone())
print(os.getpid(), os.getppid(), platform.node(), os.times(), resource.getrusage(0))
print_ids()
threading.Thread(target=print_ids).start()
traceback.print_stack()
