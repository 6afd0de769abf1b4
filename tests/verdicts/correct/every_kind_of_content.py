"""The result has each kind of content block, and fields that no revision defines."""

from kit.server import lookup
from kit.stdio import serve

BLOCKS = [
    {"type": "image", "data": "R0lGODlh", "mimeType": "image/gif"},
    {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"},
    {"type": "resource_link", "uri": "notes://index", "name": "index"},
    {"type": "resource", "resource": {"uri": "notes://raw", "blob": "AAEC"}},
]


async def album(call):
    caption = {"type": "text", "text": await lookup(call), "annotations": {"priority": 1}}
    return {"content": [caption, *BLOCKS], "_meta": {"example.com/shard": 7}, "elapsed": 0.1}


serve(album)
