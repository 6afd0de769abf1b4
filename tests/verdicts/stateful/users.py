"""Unique names in SQLite. The racy one looks, waits and inserts."""

import sqlite3

from kit.server import STRING, query
from kit.stdio import serve

from . import IS_RACY, as_json, reads, refusal, state_file, writes

database = sqlite3.connect(state_file("users.db"), isolation_level=None)
database.execute(f"create table if not exists users (name text {'' if IS_RACY else 'unique'})")


async def register(call):
    name = [call.arguments["name"]]
    if database.execute("select 1 from users where name = ?", name).fetchone():
        return refusal("that name is taken")
    await query()
    inserted = database.execute("insert or ignore into users values (?)", name).rowcount
    return "welcome" if inserted else refusal("somebody was quicker")


async def count_users(call):
    return as_json(users=database.execute("select count(*) from users").fetchone()[0])


serve(writes(register, {"name": STRING}), reads(count_users))
