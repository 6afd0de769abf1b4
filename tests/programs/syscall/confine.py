"""Runs a command as a container would: confine.py docker|no-ptrace COMMAND...

It gives up root, and makes the kernel refuse what Docker's default seccomp profile does.
"""

import ctypes
import errno
import os
import struct
import sys

NOBODY = 65534
PTRACE, PERSONALITY, CLONE3 = 101, 135, 435
# mount, umount2, pivot_root, chroot, unshare, setns, bpf, userfaultfd, perf_event_open, kcmp,
# pidfd_getfd, io_uring_setup and keyctl.
PRIVILEGED = [165, 166, 155, 161, 272, 308, 321, 323, 298, 312, 438, 425, 250]
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
ALLOW, FAIL = 0x7FFF0000, 0x00050000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, if_true, if_false, value)


def refuse(calls: dict[int, int]) -> None:
    program = instruction(LOAD, 0)
    for call, error in calls.items():
        program += instruction(JUMP_IF_EQUAL, call, 0, 1) + instruction(RETURN, FAIL | error)
    program += instruction(RETURN, ALLOW)
    code = ctypes.create_string_buffer(program)
    header = ctypes.create_string_buffer(
        struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    )
    prctl = ctypes.CDLL(None).prctl
    if prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0) or prctl(SET_SECCOMP, FILTER, header, 0, 0):
        sys.exit("cannot install the filter")


def main() -> None:
    refused = [*PRIVILEGED, PERSONALITY, *([PTRACE] if sys.argv[1] == "no-ptrace" else [])]
    refuse({**dict.fromkeys(refused, errno.EPERM), CLONE3: errno.ENOSYS})
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.execv(sys.argv[2], sys.argv[2:])


main()
