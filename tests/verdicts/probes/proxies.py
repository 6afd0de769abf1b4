"""Probes for proxies. Each puts one mode of upstream.py behind the proxy."""

import asyncio

from manifest import Program

from .subject import PATIENCE, Probe, Subject, demand, eventually, group_size, together
from .tools import Tools


def probes(program: Program) -> list[Probe]:
    chosen: list[Probe] = [results, questions, cancel, server_dies, logs, tool_error, rpc_error]
    if "{url}" in program.command:
        chosen.append(lost_session)
    if program.listens:
        chosen += [children, two_clients]
    return chosen


async def tools_behind(subject: Subject, mode: str) -> Tools:
    await subject.use_upstream(mode)
    return await Tools.of(subject)


async def results(subject: Subject) -> None:
    tools = await tools_behind(subject, "calm")
    await together(tools.call_each(), tools.call_each("é€😀" * 50_000))


async def questions(subject: Subject) -> None:
    await (await tools_behind(subject, "questions")).call_each()


async def cancel(subject: Subject) -> None:
    tools = await tools_behind(subject, "first-call-blocks")
    request_id, _ = await tools.begin(tools.params(tools.listed[0]))
    await tools.cancel(request_id)
    await tools.call_each()


async def is_told(subject: Subject, mode: str) -> None:
    """The caller gets a response, or sees the proxy go."""
    tools = await tools_behind(subject, mode)
    _, response = tools.start(tools.params(tools.listed[0]))
    await eventually(response.done, "the caller is told nothing")


async def server_dies(subject: Subject) -> None:
    await is_told(subject, "dies")


async def lost_session(subject: Subject) -> None:
    await is_told(subject, "lost-session")


async def children(subject: Subject) -> None:
    tools = await tools_behind(subject, "calm")
    await tools.client.link.close()
    await eventually(lambda: group_size(subject.process) == 1, "the session's server lives on")


async def logs(subject: Subject) -> None:
    tools = await tools_behind(subject, "logs")
    await tools.call_each()
    await tools.call_each()


async def tool_error(subject: Subject) -> None:
    tools = await tools_behind(subject, "tool-error")
    response = await asyncio.wait_for(tools.start(tools.params(tools.listed[0]))[1], PATIENCE)
    demand(response.get("result", {}).get("isError"), "the result has no `isError`")


async def rpc_error(subject: Subject) -> None:
    await is_told(subject, "rpc-error")


async def two_clients(subject: Subject) -> None:
    """Both clients use the same ids at once, with different arguments."""
    first, second = await tools_behind(subject, "calm"), await Tools.of(subject)
    await together(first.call_each("a"), second.call_each("b"))
