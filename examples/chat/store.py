"""Chats in SQLite, one row each."""

import asyncio
import json
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from uimessage import UIMessage

LAYOUT = 1


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        if self._run("PRAGMA user_version") not in (0, LAYOUT):
            raise RuntimeError(f"{path} was written by a later version")
        self._run("CREATE TABLE IF NOT EXISTS chats (owner, id, messages, PRIMARY KEY (owner, id))")
        self._run("CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value)")
        self._run("INSERT OR IGNORE INTO settings VALUES ('secret', ?)", secrets.token_hex(32))
        self._run(f"PRAGMA user_version = {LAYOUT}")
        self.secret = str(self._run("SELECT value FROM settings WHERE name = 'secret'"))
        """Signs approvals. It is kept, so that one that is pending survives a restart."""

    def _run(self, sql: str, *values: str) -> object:
        with closing(sqlite3.connect(self._path)) as database, database:
            row = database.execute(sql, values).fetchone()
        return None if row is None else row[0]

    async def load(self, owner: str, id: str) -> str:
        """A chat as JSON, which every reader of messages takes as it is."""
        sql = "SELECT messages FROM chats WHERE owner = ? AND id = ?"
        return str(await asyncio.to_thread(self._run, sql, owner, id) or "[]")

    async def save(self, owner: str, id: str, messages: list[UIMessage]) -> None:
        sql = "INSERT OR REPLACE INTO chats VALUES (?, ?, ?)"
        await asyncio.to_thread(self._run, sql, owner, id, json.dumps(messages))
