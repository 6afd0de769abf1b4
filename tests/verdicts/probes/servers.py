"""Probes for servers."""

import asyncio
import itertools
import json
import os
import time
from urllib.parse import urlsplit

from kit import Json, wire
from kit.client import Client
from kit.links import HttpLink, Progress, StdioLink
from manifest import Program

from .subject import PATIENCE, Probe, Subject, demand, eventually, group_size, together
from .tools import Tools


def probes(program: Program) -> list[Probe]:
    if program.race:
        return [greeting, two_writes]
    common: list[Probe] = [greeting, early_request, ping, edge_ids, in_turn, overlap, cancel]
    common += [unicode, large, optional, empty_text, cancel_one_of_two]
    if program.listens:
        guards: list[Probe] = [origin, version, ended_session, get, accepted]
        sessions: list[Probe] = [two_sessions, session_turnover, ended_sessions]
        cuts: list[Probe] = [cut, cut_beside_call, half_request, reopened_stream, resumed]
        return [*common, *guards, *sessions, *cuts, cancelled_stream, stalled_client]
    common += [one_write, one_response, progress, cancelled_children]
    return [*common, early_ping, slow_reader, descriptors, last_call, end_of_input]


async def greeting(subject: Subject) -> None:
    client = await subject.open()
    result = await client.greet()
    for name in ("protocolVersion", "capabilities", "serverInfo"):
        demand(name in result, f"`initialize` has no {name}")
    received = record(client)
    await client.notify({"method": "notifications/initialized"})
    await client.request("tools/list", {})
    demand(len(received) == 1, f"a notification was answered: {received[0]}")


async def early_request(subject: Subject) -> None:
    client = await subject.open()
    await client.greet()
    await client.request("tools/list", {})


async def early_ping(subject: Subject) -> None:
    await (await subject.open()).request("ping", {})


async def ping(subject: Subject) -> None:
    demand(await (await subject.connect()).request("ping", {}) == {}, "the result is not empty")


async def edge_ids(subject: Subject) -> None:
    client = await subject.connect()
    ids = [0, "", "1", -1, 2**53 - 1]
    client.ids = itertools.chain(ids)
    for _ in ids:
        await client.request("tools/list", {})


async def in_turn(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for _ in range(3):
        await tools.call_each()


async def overlap(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for pair in itertools.combinations_with_replacement(tools.listed, 2):
        await together(*map(tools.call, pair))


async def cancel(subject: Subject) -> None:
    tools = await Tools.of(subject)
    # A cancel misses its call if the machine is busy, so there are several.
    for tool in 3 * tools.listed:
        request_id, _ = await tools.begin(tools.params(tool))
        await tools.cancel(request_id)
    request_id, response = tools.start(tools.params(tools.listed[0]))
    await asyncio.wait_for(response, PATIENCE)
    await tools.cancel(request_id)
    await tools.call_each()


class SplittingLink(StdioLink):
    """Sends raw UTF-8, and pauses in the middle of the first euro sign."""

    async def send(self, message: Json) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n"
        middle = line.find("€".encode()) + 1
        if middle:
            self.input.write(line[:middle])
            await asyncio.sleep(0.5)
        self.input.write(line[middle:])


async def unicode(subject: Subject) -> None:
    await (await Tools.of(subject, await subject.connect(SplittingLink))).call_each("é€😀")


async def large(subject: Subject) -> None:
    await (await Tools.of(subject)).call_each("x" * 300_000)


async def optional(subject: Subject) -> None:
    await (await Tools.of(subject)).call_each(optional=True)


async def slow_reader(subject: Subject) -> None:
    tools = await Tools.of(subject)
    _, response = tools.start(tools.params(tools.listed[0]))
    await asyncio.sleep(0.01)
    # Blocking the event loop stops the reading.
    time.sleep(2)
    await asyncio.wait_for(response, PATIENCE)


async def descriptors(subject: Subject) -> None:
    tools = await Tools.of(subject)
    counts = []
    for _ in range(2):
        for _ in range(6):
            await tools.call(tools.listed[0])
        counts.append(len(os.listdir(f"/proc/{subject.process.pid}/fd")))
    demand(counts[1] <= counts[0], f"open descriptors grew: {counts}")


async def last_call(subject: Subject) -> None:
    tools = await Tools.of(subject)
    received: list[Json] = []
    tools.client.link.on_message = received.append
    request_id, _ = tools.start(tools.params(tools.listed[0]))
    await asyncio.sleep(0)
    await tools.client.link.close()
    responses = [message for message in received if "method" not in message]
    demand([it["id"] for it in responses] == [request_id], "the call gets no response")


async def end_of_input(subject: Subject) -> None:
    await (await Tools.of(subject)).call_each()
    process = subject.process
    assert process.stdin
    process.stdin.close()
    await eventually(lambda: process.returncode is not None, "it outlives its input")
    demand(process.returncode == 0, f"it exits with {process.returncode}")
    await eventually(lambda: group_size(process) == 0, "it leaves a process behind")


async def status(client: Client, method: str, headers: wire.Headers) -> int:
    """The status of an exchange in the client's session. A POST carries a ping."""
    assert isinstance(client.link, HttpLink)
    body = wire.encode({"id": next(client.ids), "method": "ping"}) if method == "POST" else b""
    async with client.link.exchange(method, client.link.session_headers | headers, body) as reply:
        return reply.status


async def origin(subject: Subject) -> None:
    got = await status(await subject.connect(), "POST", {"Origin": "http://other.invalid"})
    demand(got == 403, f"a foreign origin gets {got}")


async def version(subject: Subject) -> None:
    got = await status(await subject.connect(), "POST", {"MCP-Protocol-Version": "1999-01-01"})
    demand(got == 400, f"an unknown revision gets {got}")


async def ended_session(subject: Subject) -> None:
    client = await subject.connect()
    if await status(client, "DELETE", {}) != 405:
        got = await status(client, "POST", {})
        demand(got == 404, f"an ended session gets {got}")


async def get(subject: Subject) -> None:
    got = await status(await subject.connect(), "GET", {})
    demand(got in (200, 405), f"a GET gets {got}")


async def two_sessions(subject: Subject) -> None:
    """Both clients use the same ids, and the first cancels its call."""
    first, second = await Tools.of(subject), await Tools.of(subject)
    for _ in range(3):
        request_id, _ = await first.begin(first.params(first.listed[0]))
        _, response = await second.begin(second.params(second.listed[0]))
        await first.cancel(request_id)
        demand("result" in await asyncio.wait_for(response, PATIENCE), "the other call failed")


async def cut(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for _ in range(3):
        _, response = await tools.begin(tools.params(tools.listed[0]))
        response.cancel()
    await asyncio.sleep(0.5)
    await (await Tools.of(subject)).call_each()


async def cancelled_stream(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for _ in range(3):
        request_id, response = await tools.begin(tools.params(tools.listed[0]))
        await tools.cancel(request_id)
        await eventually(response.done, "the stream stays open")


async def stalled_client(subject: Subject) -> None:
    """One client does not read a reply that is larger than the kernel's buffers."""
    stalled, other = await Tools.of(subject), await Tools.of(subject)
    link = stalled.client.link
    assert isinstance(link, HttpLink)
    params = stalled.params(stalled.listed[0], "x" * 12_000_000)
    request = wire.encode({"id": "large", "method": "tools/call", "params": params})
    async with link.exchange("POST", link.session_headers, request):
        await other.call_each()


def record(client: Client) -> list[Json]:
    """A list that gains each message that the client receives from now on."""
    received: list[Json] = []

    def receive(message: Json) -> None:
        received.append(message)
        client.receive(message)

    client.link.on_message = receive
    return received


async def empty_text(subject: Subject) -> None:
    """The tool may refuse, but in JSON, which has no `NaN`."""
    tools = await Tools.of(subject)
    params = tools.params(tools.listed[0])
    params["arguments"] |= {"text": ""}
    json.dumps(await asyncio.wait_for(tools.start(params)[1], PATIENCE), allow_nan=False)


async def cancel_one_of_two(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for _ in range(3):
        _, response = tools.start(tools.params(tools.listed[0]))
        request_id, _ = await tools.begin(tools.params(tools.listed[0]))
        await tools.cancel(request_id)
        await asyncio.wait_for(response, PATIENCE)


async def one_write(subject: Subject) -> None:
    client = await subject.open()
    await client.greet()
    assert isinstance(client.link, StdioLink)
    received = record(client)
    messages: list[Json] = [{"method": "notifications/initialized"}, {"id": 9, "method": "ping"}]
    client.link.input.write(b"".join(wire.encode(message) + b"\n" for message in messages))
    await eventually(lambda: received, "the second message of a write is not answered")


async def one_response(subject: Subject) -> None:
    tools = await Tools.of(subject)
    received = record(tools.client)
    await tools.call(tools.listed[0])
    await asyncio.sleep(1.5)
    count = sum("method" not in message for message in received)
    demand(count == 1, f"a call gets {count} responses")


async def progress(subject: Subject) -> None:
    tools = await Tools.of(subject)
    _, response = tools.start(tools.params(tools.listed[0]) | {"_meta": {"progressToken": "p"}})
    await asyncio.wait_for(response, PATIENCE)
    received = record(tools.client)
    await asyncio.sleep(0.5)
    methods = [message.get("method") for message in received]
    demand("notifications/progress" not in methods, "progress follows the response")


async def cancelled_children(subject: Subject) -> None:
    tools = await Tools.of(subject)
    await tools.call(tools.listed[0])
    before = group_size(subject.process)
    for _ in range(3):
        request_id, _ = await tools.begin(tools.params(tools.listed[0]))
        await tools.cancel(request_id)
    await eventually(lambda: group_size(subject.process) <= before, "cancels leave processes")


def http_link(client: Client) -> HttpLink:
    assert isinstance(client.link, HttpLink)
    return client.link


async def accepted(subject: Subject) -> None:
    client = await subject.open()
    await client.greet()
    link, body = http_link(client), wire.encode({"method": "notifications/initialized"})
    async with link.exchange("POST", link.session_headers, body) as reply:
        demand(reply.status == 202, f"a notification gets {reply.status}")


async def session_turnover(subject: Subject) -> None:
    first, second = await subject.connect(), await subject.connect()
    await first.link.close()
    third = await subject.connect()
    ids = [http_link(it).session_headers.get("Mcp-Session-Id") for it in (second, third)]
    demand(ids[0] is None or ids[0] != ids[1], "two clients have the same session id")


async def ended_sessions(subject: Subject) -> None:
    await subject.connect()
    folder = f"/proc/{subject.process.pid}/fd"
    before = len(os.listdir(folder))
    for _ in range(6):
        await (await subject.connect()).link.close()
    await eventually(lambda: len(os.listdir(folder)) <= before, "ended sessions keep descriptors")


async def cut_beside_call(subject: Subject) -> None:
    tools = await Tools.of(subject)
    for _ in range(3):
        _, kept = tools.start(tools.params(tools.listed[0]))
        _, dropped = await tools.begin(tools.params(tools.listed[0]))
        dropped.cancel()
        demand("result" in await asyncio.wait_for(kept, PATIENCE), "the other call failed")


async def half_request(subject: Subject) -> None:
    tools = await Tools.of(subject)
    link = http_link(tools.client)
    url = urlsplit(link.url)
    _, writer = await asyncio.open_connection(url.hostname, url.port)
    headers = link.session_headers | {"Host": url.netloc, "Content-Length": "100"}
    writer.write(wire.encode_head(f"POST {url.path} HTTP/1.1", headers) + b'{"jsonrpc"')
    await asyncio.sleep(0.2)
    writer.close()
    await asyncio.sleep(0.5)
    await tools.call_each()


async def reopened_stream(subject: Subject) -> None:
    """The server has some seconds to notice that the first stream has closed."""
    client = await subject.connect()
    first = await status(client, "GET", {})
    for _ in range(PATIENCE):
        if (got := await status(client, "GET", {})) == first:
            return
        await asyncio.sleep(1)
    demand(False, f"after its stream has closed, a GET gets {got}")


async def resumed(subject: Subject) -> None:
    """A stream whose first event has an id and no message is cut there, and resumed."""
    tools = await Tools.of(subject)
    link, params = http_link(tools.client), tools.params(tools.listed[0])
    request = wire.encode({"id": "cut", "method": "tools/call", "params": params})
    async with link.exchange("POST", link.session_headers, request) as reply:
        events = wire.read_events(wire.read_chunks(reply.reader, reply.headers))
        first = await anext(events, None)
    if first and "id" in first and not first.get("data"):
        rest = Progress(last_event_id=first["id"])
        await asyncio.wait_for(link.resume(link.session_headers, rest), PATIENCE)


async def two_writes(subject: Subject) -> None:
    client, race = await subject.connect(), subject.program.race

    async def call(tool: str, arguments: Json) -> str:
        result = await client.request("tools/call", {"name": tool, "arguments": arguments})
        return str(result["content"][0]["text"])

    answers = await asyncio.gather(*(call(race["tool"], it) for it in race["arguments"]))
    if "unless_refused" in race and any(race["unless_refused"] in it for it in answers):
        return
    state = await call(race["read"], {})
    demand(all(text in state for text in race["shows"]), f"the state is {state}")
