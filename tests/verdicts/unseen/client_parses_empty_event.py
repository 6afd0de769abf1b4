"""The client parses the data of every event, so the empty one that primes a stream kills it."""

import json
import sys

from kit import wire
from kit.client import Client
from kit.links import HttpLink


async def logged_events(chunks):
    async for event in read_events(chunks):
        if "data" in event:
            print("received", json.loads(event["data"]).get("method", "a response"))
        yield event


read_events, wire.read_events = wire.read_events, logged_events
Client(HttpLink(sys.argv[1])).run()
