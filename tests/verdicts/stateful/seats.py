"""One booking at a time, and the others are refused. The racy one lets them all in."""

from kit.server import query
from kit.stdio import serve

from . import INTEGER, IS_RACY, as_json, reads, refusal, writes

booked, is_busy = [], False


async def book_seat(call):
    global is_busy
    if is_busy and not IS_RACY:
        return refusal("busy with another booking")
    if call.arguments["seat"] in booked:
        return refusal("that seat is taken")
    is_busy = True
    try:
        await query()
    finally:
        is_busy = False
    booked.append(call.arguments["seat"])
    return "booked"


async def list_seats(call):
    return as_json(booked=booked)


serve(writes(book_seat, {"seat": INTEGER}), reads(list_seats))
