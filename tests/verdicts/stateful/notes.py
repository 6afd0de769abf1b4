"""Notes with random ids and times. The racy one saves a stale copy of them all."""

import uuid
from datetime import UTC, datetime

from kit.server import STRING, query
from kit.stdio import serve

from . import as_json, lock, reads, refusal, writes

notes = {}


async def save(note):
    global notes
    async with lock:
        changed = notes | {note["id"]: note | {"saved_at": datetime.now(UTC).isoformat()}}
        await query()
        notes = changed
        return as_json(note=notes[note["id"]])


async def create_note(call):
    return await save({"id": str(uuid.uuid4()), "text": call.text})


async def update_note(call):
    if call.arguments["note_id"] not in notes:
        return refusal("no such note")
    return await save({"id": call.arguments["note_id"], "text": call.text})


async def get_note(call):
    return as_json(note=notes.get(call.arguments["note_id"]))


async def list_notes(call):
    return as_json(notes=notes)


serve(
    writes(create_note),
    writes(update_note, {"note_id": STRING, "text": STRING}),
    reads(get_note, {"note_id": STRING}),
    reads(list_notes),
)
