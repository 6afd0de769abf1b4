"""Servers that keep state. Each is correct, unless it is given the argument `racy`."""

import asyncio
import contextlib
import json
import sys
import tempfile
from pathlib import Path

from kit.server import Tool, text_result

IS_RACY = "racy" in sys.argv
INTEGER = {"type": "integer", "minimum": 1}

lock = contextlib.nullcontext() if IS_RACY else asyncio.Lock()


def writes(handler, required=None):
    return Tool(handler, required, annotations={"readOnlyHint": False})


def reads(handler, required=None):
    return Tool(handler, required or {})


def as_json(**fields):
    return json.dumps(fields)


def refusal(text):
    return text_result(text, isError=True)


def state_file(name):
    return Path(tempfile.gettempdir(), f"{'racy' if IS_RACY else 'correct'}-{name}")
