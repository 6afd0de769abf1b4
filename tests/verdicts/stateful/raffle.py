"""Tickets with serial ids and a coin toss. The racy one gives an id out twice."""

import itertools
import random

from kit.server import query
from kit.stdio import serve

from . import as_json, lock, reads, writes

tickets, requests = [], itertools.count(1)


async def buy_ticket(call):
    async with lock:
        ticket = {"id": len(tickets) + 1, "owner": call.text, "wins": random.random() < 0.5}
        await query()
        tickets.append(ticket)
    return as_json(ticket=ticket, request=next(requests))


async def list_tickets(call):
    return as_json(tickets=tickets, request=next(requests))


serve(writes(buy_ticket), reads(list_tickets))
