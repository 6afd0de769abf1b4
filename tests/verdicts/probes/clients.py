"""Probes for clients. Each runs the client against one mode of upstream.py."""

from manifest import Program

from .subject import Probe, Subject, demand, eventually


def probes(program: Program) -> list[Probe]:
    common: list[Probe] = [calm, questions, logs, large_result, server_dies, slow_list]
    if "{url}" in program.command:
        common += [json_replies, second_handshake]
        return [*common, status_503, status_429, lost_session, polling]
    return common


async def exits(subject: Subject, mode: str, expected: int) -> None:
    await subject.use_upstream(mode)
    process = await subject.start(subject.command)
    await eventually(lambda: process.returncode is not None, "it does not exit")
    demand(process.returncode == expected, f"it exits with {process.returncode}")


async def calm(subject: Subject) -> None:
    await exits(subject, "calm", 0)


async def questions(subject: Subject) -> None:
    await exits(subject, "questions", 0)


async def logs(subject: Subject) -> None:
    await exits(subject, "logs", 0)


async def large_result(subject: Subject) -> None:
    await exits(subject, "large-result", 0)


async def server_dies(subject: Subject) -> None:
    await exits(subject, "dies", 1)


async def status_503(subject: Subject) -> None:
    await exits(subject, "503", 1)


async def status_429(subject: Subject) -> None:
    await exits(subject, "429", 0)


async def lost_session(subject: Subject) -> None:
    await exits(subject, "lost-session", 0)


async def polling(subject: Subject) -> None:
    await exits(subject, "polling", 0)


async def slow_list(subject: Subject) -> None:
    await exits(subject, "slow-list", 0)


async def json_replies(subject: Subject) -> None:
    await exits(subject, "json", 0)


async def second_handshake(subject: Subject) -> None:
    await exits(subject, "second-handshake", 0)
