"""Optimistic locking, which tries again and says how often. The racy one never does."""

import itertools
import random
import time

from kit.server import query
from kit.stdio import serve

from . import IS_RACY, as_json, reads, writes

labels = frozenset()


async def add_label(call):
    global labels
    start = time.monotonic()
    for attempts in itertools.count(1):
        seen = labels
        await query()
        if labels is seen or IS_RACY:
            labels = seen | {call.text}
            return as_json(attempts=attempts, elapsed=time.monotonic() - start)
    raise AssertionError


async def list_labels(call):
    return as_json(labels=random.sample(sorted(labels), len(labels)))


serve(writes(add_label), reads(list_labels))
