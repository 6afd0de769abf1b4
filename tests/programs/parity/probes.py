"""Asks the machine questions whose answers must be the same natively and in the simulation.

With no arguments it lists its probes. Otherwise it runs those named, and prints what each saw.
No answer may depend on how fast the machine is.
"""

import asyncio
import ctypes
import datetime
import errno
import fcntl
import os
import platform
import select
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import termios
import threading
import time
from subprocess import PIPE

PROBES = {}
LOOPBACK = ("127.0.0.1", 0)
IDLE = "import time; print(flush=True); time.sleep(600)"


def probe(function):
    PROBES[function.__name__] = function
    return function


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except OSError as error:
        return errno.errorcode.get(error.errno, type(error).__name__)


def pair():
    with socket.create_server(LOOPBACK) as listener:
        client = socket.create_connection(listener.getsockname())
        return client, listener.accept()[0]


def bound(*options):
    made = socket.socket()
    for option in options:
        made.setsockopt(socket.SOL_SOCKET, option, 1)
    made.bind(LOOPBACK)
    return made


def reaches(address):
    return outcome(lambda: socket.create_connection(address).close())


def python(code, **options):
    return subprocess.Popen([sys.executable, "-c", code], **options)


def polled(file, mask):
    watcher = select.poll()
    watcher.register(file, mask)
    return watcher.poll()[0][1]


@probe
def ports_bound_is_not_listening():
    held = bound()
    before = reaches(held.getsockname()), held.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
    held.listen()
    return before, reaches(held.getsockname())


@probe
def ports_bound_is_taken():
    held = bound()
    return outcome(socket.socket().bind, held.getsockname()), outcome(held.bind, LOOPBACK)


@probe
def ports_reuse_address_until_one_listens():
    first, second = bound(socket.SO_REUSEADDR), socket.socket()
    second.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return outcome(second.bind, first.getsockname()), outcome(first.listen), outcome(second.listen)


@probe
def ports_reuse_port():
    first = socket.create_server(LOOPBACK, reuse_port=True)
    socket.create_server(first.getsockname(), reuse_port=True).close()
    return outcome(socket.create_server, first.getsockname())


@probe
def ports_ipv6_only_and_dual_stack():
    def reaches_over_ipv4(dual):
        with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=dual) as server:
            return reaches(("127.0.0.1", server.getsockname()[1]))

    return reaches_over_ipv4(False), reaches_over_ipv4(True)


@probe
def ports_connect_from_a_bound_one():
    listener, client = socket.create_server(LOOPBACK), bound()
    source = client.getsockname()
    client.connect(listener.getsockname())
    return listener.accept()[1] == source


@probe
def buffers_take_200_kilobytes_unread():
    client, _server = pair()
    return client.send(b"x" * 200_000)


@probe
def buffers_fill_in_the_end():
    client, _server = pair()
    client.setblocking(False)
    while isinstance(sent := outcome(client.send, b"x" * (1 << 20)), int):
        pass
    return sent


@probe
def buffers_pass_between_threads():
    reading, writing = os.pipe()
    threading.Thread(target=lambda: (os.write(writing, b"x" * 200_000), os.close(writing))).start()
    return sum(map(len, iter(lambda: os.read(reading, 1 << 16), b"")))


@probe
def buffers_of_a_pipe():
    child = python(IDLE, stdin=PIPE, stdout=PIPE)
    os.set_blocking(child.stdin.fileno(), False)
    written = os.write(child.stdin.fileno(), b"x" * 200_000)
    child.kill()
    return written


@probe
def flags_peek_and_wait_all():
    client, server = pair()
    server.sendall(b"a")
    peeked = client.recv(9, socket.MSG_PEEK)
    threading.Timer(0.05, server.sendall, [b"b"]).start()
    return peeked, client.recv(2, socket.MSG_WAITALL)


@probe
def flags_dont_wait():
    client, server = pair()
    early = outcome(client.recv, 1, socket.MSG_DONTWAIT)
    client.sendall(b"a")
    time.sleep(0.1)
    return early, outcome(server.recv, 1, socket.MSG_DONTWAIT)


@probe
def flags_datagram_calls_on_a_connection():
    client, server = pair()
    server.sendto(b"abc", client.getsockname())
    return client.recvfrom(1), client.recvfrom_into(bytearray(1)), client.recvmsg(1)


@probe
def flags_receive_timeout():
    client, _server = pair()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 10_000))
    return outcome(client.recv, 1)


@probe
def flags_bytes_waiting():
    client, server = pair()
    server.sendall(b"abc")
    polled(client, select.POLLIN)
    return fcntl.ioctl(client, termios.FIONREAD, bytes(4))


@probe
def flags_out_of_band():
    client, server = pair()
    return client.send(b"!", socket.MSG_OOB), server.fileno() > 0


@probe
def polling_a_closed_pipe():
    return polled(python("pass", stdout=PIPE).stdout, select.POLLHUP)


@probe
def polling_a_half_closed_connection():
    client, server = pair()
    server.shutdown(socket.SHUT_WR)
    half = polled(client, select.POLLRDHUP)
    client.shutdown(socket.SHUT_WR)
    return half, polled(client, select.POLLIN)


@probe
def polling_a_refused_connection():
    held, client = bound(), socket.socket()
    client.setblocking(False)
    client.connect_ex(held.getsockname())
    events = polled(client, select.POLLOUT)
    return events, [client.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) for _ in range(2)]


@probe
def polling_edge_triggered():
    client, _server = pair()
    with select.epoll() as watcher:
        watcher.register(client, select.EPOLLOUT | select.EPOLLET)
        return [len(watcher.poll(0)) for _ in range(2)]


@probe
def errors_of_an_unconnected_socket():
    held = bound()
    calls = [(held.recv, 1), (held.send, b"a"), (held.shutdown, 1), (held.getpeername,)]
    return [outcome(*call) for call in [*calls, (held.accept,)]]


@probe
def errors_of_a_connected_socket():
    client, server = pair()
    again = outcome(client.connect, server.getsockname())
    client.shutdown(socket.SHUT_WR)
    return again, outcome(client.listen), outcome(client.send, b"a"), server.recv(1)


@probe
def errors_of_a_socket_pair_that_stops_reading():
    ours, theirs = socket.socketpair()
    theirs.send(b"a")
    ours.shutdown(socket.SHUT_RD)
    ours.send(b"b")
    return ours.recv(2), ours.recv(2), outcome(theirs.send, b"c"), theirs.recv(2)


@probe
def errors_after_a_reset():
    client, server = pair()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    server.close()
    return outcome(client.recv, 1), outcome(client.recv, 1), outcome(client.send, b"a")


@probe
def errors_of_children():
    def missing(*command, **options):
        try:
            subprocess.Popen(*command, **options)
        except OSError as error:
            return error.errno, error.filename

    ended = python("pass")
    ended.wait()
    absent = missing(["no-such-program"]), missing(["true"], cwd="/no-such-folder")
    return absent, outcome(os.waitpid, ended.pid, 0), outcome(os.kill, ended.pid, 0)


def seen_by_peer_of_killed(unread):
    listener = socket.create_server(LOOPBACK)
    connect = f"import socket; held = socket.create_connection({listener.getsockname()}); "
    child = python(connect + IDLE, stdout=PIPE)
    peer, _ = listener.accept()
    child.stdout.readline()
    peer.sendall(unread)
    time.sleep(0.1)
    child.kill()
    return child.wait(), outcome(peer.recv, 1)


@probe
def kills_end_a_connection_cleanly():
    return seen_by_peer_of_killed(b"")


@probe
def kills_reset_a_connection_with_unread_bytes():
    return seen_by_peer_of_killed(b"unread")


@probe
def processes_have_a_living_parent():
    told = python("import os; print(os.getppid())", stdout=PIPE).stdout.read()
    return os.getppid() == 1, outcome(os.kill, os.getppid(), 0), int(told) == os.getpid()


@probe
def processes_notice_that_their_parent_died():
    watch = "import os, time; first = os.getppid(); print(flush=True)\n"
    watch += "while os.getppid() == first: time.sleep(0.01)\nprint('orphan')"
    parent = python(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {watch!r}])", stdout=PIPE
    )
    parent.stdout.readline()
    parent.kill()
    return parent.stdout.read()


@probe
def processes_share_a_group_unless_asked():
    plain, apart = (python(IDLE, stdout=PIPE, start_new_session=new) for new in (False, True))
    groups = os.getpgid(plain.pid) == os.getpgrp(), os.getpgid(apart.pid) == apart.pid
    no_such_group = outcome(os.killpg, plain.pid, 0)
    for child in (plain, apart):
        child.kill()
    return groups, no_such_group


@probe
def processes_of_a_group_die_together():
    start = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {IDLE!r} + '; 1/0'])"
    leader = python(start, stdout=PIPE, stderr=subprocess.STDOUT, start_new_session=True)
    leader.stdout.readline()
    os.killpg(leader.pid, signal.SIGKILL)
    began = time.monotonic()
    return leader.stdout.read(), leader.wait(), time.monotonic() - began < 500


@probe
def processes_stay_until_waited_for():
    child = python("raise SystemExit(3)")
    seen = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    return seen.si_status, seen.si_code, outcome(os.kill, child.pid, 0), child.wait()


@probe
def processes_under_asyncio():
    async def talk():
        words = sys.executable, "-c", "print(input())"
        child = await asyncio.create_subprocess_exec(*words, stdin=PIPE, stdout=PIPE)
        return await child.communicate(b"a\n"), child.returncode

    return asyncio.run(talk())


@probe
def processes_get_other_signals():
    child = python(IDLE, stdout=PIPE)
    child.stdout.readline()
    child.send_signal(signal.SIGUSR1)
    return child.wait()


@probe
def processes_inherit_descriptors():
    reading, writing = os.pipe()
    python(f"import os; os.write({writing}, b'a')", pass_fds=[writing])
    return os.read(reading, 1)


@probe
def output_of_native_code_keeps_its_place():
    code = "import ctypes; c = ctypes.CDLL(None); c.write(1, b'a', 1); print('b', flush=True); "
    code += "c.write(2, b'log', 3); c.write(1, b'c' * 100_000, 100_000); c.printf(b'at exit')"
    said = python(code, stdout=PIPE, stderr=subprocess.DEVNULL).stdout.read()
    return said[:4], said[-8:], len(said)


@probe
def output_of_native_code_follows_a_redirection():
    saved = os.dup(1)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 1)
        ctypes.CDLL(None).write(1, b"caught", 6)
        os.dup2(saved, 1)
        return os.pread(file.fileno(), 9, 0)


@probe
def files_in_the_temporary_folder():
    with tempfile.TemporaryDirectory() as folder:
        sqlite3.connect(f"{folder}/native").execute("create table t(c)").connection.close()
        listed = subprocess.run(["ls", folder], stdout=PIPE).stdout
        inside = subprocess.run(["pwd"], cwd=folder, stdout=PIPE, text=True).stdout.strip()
        child = python("import os; print(os.getcwd())", cwd=folder, stdout=PIPE, text=True)
        return listed, {inside, child.stdout.read().strip()} == {os.path.realpath(folder)}


@probe
def files_that_are_random():
    with open("/dev/urandom", "rb") as device:
        return len({device.read(16), device.read(16), os.read(os.open("/dev/random", 0), 16)})


@probe
def identity_is_consistent():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(threading.get_ident()))
    thread.start()
    thread.join()
    return (
        platform.node() == socket.gethostname(),
        threading.get_native_id() == os.getpid(),
        seen == [thread.ident] != [threading.get_ident()],
        threading.get_ident() in sys._current_frames(),
        abs(datetime.date.today() - datetime.date.fromtimestamp(time.time())).days <= 1,
    )


if len(sys.argv) == 1:
    print(*PROBES)
for name in sys.argv[1:]:
    print(f"{name}: {PROBES[name]()}", flush=True)
