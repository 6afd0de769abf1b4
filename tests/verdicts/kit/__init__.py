"""Small, correct MCP parties. Each program of the measure changes one thing about one of them."""

import os
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Send = Callable[[Json], None]

VERSIONS = ("2025-11-25", "2025-06-18")
MAX_MESSAGE = 1 << 27
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(Exception):
    """A JSON-RPC error, sent or received."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code

    def response(self, request_id: object) -> Json:
        return {"id": request_id, "error": {"code": self.code, "message": str(self)}}


def is_request(message: Json) -> bool:
    return "method" in message and "id" in message


def cancellation(request_id: object) -> Json:
    return {"method": "notifications/cancelled", "params": {"requestId": request_id}}


def minutes(count: float) -> float:
    """A long wait, in seconds. confirm.py runs in real time, so it shortens the minute."""
    return count * float(os.environ.get("SECONDS_PER_MINUTE", "60"))
