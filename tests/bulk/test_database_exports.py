"""What psql and sqlite3 really print, for the tables of the AI SDK's chatbot template and of `Chats`."""

import asyncio
import json
import random
import subprocess
import uuid
from pathlib import Path

import duckdb
import pytest

import uimessage as ui
from bulk.transcripts import parsed, text
from chat import CLOSE, OPEN, call, delta, text_of
from chats.postgres import binaries, postgres_server
from uimessage import bulk
from uimessage.chats import Chats

pytestmark = [pytest.mark.packages, pytest.mark.postgres, pytest.mark.sqlite]

WORDS = 'It\'s "Zürich", \\n is not\n a line; 東京 😀\t|'
STEP = {"type": "step-start"}
ATTACHMENT = {"url": "https://example.com/r.pdf", "name": "r.pdf", "contentType": "application/pdf"}
FILE = {"type": "file", "mediaType": "application/pdf", "filename": "r.pdf", "url": ATTACHMENT["url"]}
CALL = call(input={"q": WORDS}, output={"n": 10**20})
CHAT_IDS = [str(uuid.UUID(int=number)) for number in range(5)]

SCHEMA = """
create table "Message_v2" (
    id text, "chatId" uuid, role varchar, parts json, attachments json, "createdAt" timestamp);
create table "Message" (id text, "chatId" uuid, role varchar, content json, "createdAt" timestamp);
"""


def expected(chat):
    question = {"role": "user", "parts": [text(WORDS + chat), FILE]}
    reply = {"role": "assistant", "parts": [STEP, CALL, STEP, text(WORDS)]}
    return [question, reply]


def inserts():
    """The same chats in the template's table and in the one that it had for AI SDK 4, in no order."""
    called = {"type": "tool-call", "toolCallId": "c", "toolName": "f", "args": CALL["input"]}
    result = {"type": "tool-result", "toolCallId": "c", "toolName": "f", "result": CALL["output"]}
    old_file = {"type": "file", "mimeType": "application/pdf", "filename": "r.pdf", "data": FILE["url"]}
    statements = []
    for chat in CHAT_IDS:
        tables = {
            "Message_v2": [
                ("user", [text(WORDS + chat)], [ATTACHMENT]),
                ("assistant", expected(chat)[1]["parts"], []),
            ],
            "Message": [
                ("user", [text(WORDS + chat), old_file]),
                ("assistant", [called]),
                ("tool", [result]),
                ("assistant", WORDS),
            ],
        }
        for table, rows in tables.items():
            for second, (role, *columns) in enumerate(rows, 9):
                encoded = [json.dumps(column, ensure_ascii=False) for column in columns]
                values = [f"{chat}-{second}", chat, role, *encoded, f"2026-01-01 10:00:{second:02}.5"]
                quoted = ", ".join("'" + value.replace("'", "''") + "'" for value in values)
                statements.append(f'insert into "{table}" values ({quoted});')
    return "\n".join(random.Random(0).sample(statements, len(statements)))


def client(*command):
    def run(sql, *options):
        return subprocess.run(
            [*command, *options], input=sql.encode(), stdout=subprocess.PIPE, check=True
        ).stdout

    return run


async def talk(url):
    """Two owners who use one id, the first of whom has a reply regenerated."""
    chats = Chats(url)

    async def ask(owner, words, **fields):
        question = {"id": "u", "role": "user", "parts": [text(WORDS + owner)]}
        request = ui.parse_chat_request(
            {"id": "same", "messages": [question], "trigger": "submit-message"} | fields
        )

        def answer(turn):
            for chunk in OPEN, delta(words), CLOSE:
                turn.writer.write(chunk)

        async for _ in await chats.reply(request, answer, owner=owner):
            pass

    await ask("a", "first")
    await ask("b", "other\0")
    await ask("a", "second", trigger="regenerate-message")
    await chats.aclose()


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    file = tmp_path_factory.mktemp("sqlite") / "chats.db"
    with postgres_server() as server:
        psql = client(
            binaries() / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", f"{server.url}?client_encoding=utf8"
        )
        found = {"psql": psql, "sqlite3": client("sqlite3", file)}
        for run in found.values():
            run(SCHEMA + inserts())
        for url in server.url, f"sqlite:///{file}":
            asyncio.run(talk(url))
        yield found


EXPORTS = {
    "psql CSV": ("psql", "in.csv", "select * from {};", "--csv"),
    "psql COPY as CSV": ("psql", "in.csv", "copy {} to stdout (format csv, header, force_quote *);"),
    "psql row_to_json": ("psql", "in.jsonl", "select row_to_json(m) from {} m;", "-At"),
    "psql to_jsonb": ("psql", "in.jsonl", "select to_jsonb(m) from {} m;", "-At"),
    "psql json_agg": ("psql", "in.json", "select json_agg(m) from {} m;", "-At"),
    "psql Parquet": ("psql", "in.parquet", "select * from {};", "--csv"),
    "sqlite3 JSON": ("sqlite3", "in.json", "select * from {};", "-json"),
    "sqlite3 CSV": ("sqlite3", "in.csv", "select * from {};", "-csv", "-header"),
    "sqlite3 Parquet": ("sqlite3", "in.parquet", "select * from {};", "-csv", "-header"),
}


def upgraded(clients, export, table, **options):
    program, name, sql, *flags = EXPORTS[export]
    Path(name.replace("parquet", "csv")).write_bytes(clients[program](sql.format(f'"{table}"'), *flags))
    if name.endswith("parquet"):
        with duckdb.connect() as engine:
            engine.execute("copy (from 'in.csv') to 'in.parquet'")
    report = bulk.upgrade(name, "out", **options)
    return parsed(Path("out").read_bytes()), report


def said(messages):
    return [{"role": message["role"], "parts": message["parts"]} for message in messages]


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize(("table", "origin"), [("Message_v2", "ui"), ("Message", "model")])
def test_the_templates_tables_give_their_chats(clients, export, table, origin):
    chats, _ = upgraded(clients, export, table, group_by="chatId", order_by="createdAt", from_=origin)
    assert {chat["chatId"]: said(chat["messages"]) for chat in chats} == {id: expected(id) for id in CHAT_IDS}
    for chat in chats:
        assert [message["id"] for message in chat["messages"]] == [f"{chat['chatId']}-{n}" for n in (9, 10)]
        assert chat["messages"][0]["createdAt"][11:] == "10:00:09.5"


@pytest.mark.parametrize("export", EXPORTS)
def test_the_table_of_stored_chats_gives_what_each_owner_sees(clients, export):
    chats, report = upgraded(clients, export, "uimessage_messages", group_by="chat", order_by="number")
    assert sorted(list(map(text_of, chat["messages"])) for chat in chats) == [
        [WORDS + "a", "second"],
        [WORDS + "b", "other\0"],
    ]
    assert report.left_out == {"messages that an edit or a regenerate replaced": 1}


def test_chats_that_postgresql_gathered_itself_need_no_grouping(clients):
    sql = 'select json_agg(m order by "createdAt") from "Message_v2" m group by "chatId" order by "chatId";'
    Path("in.json").write_bytes(clients["psql"](sql, "-At"))
    bulk.upgrade("in.json", "out")
    assert list(map(said, parsed(Path("out").read_bytes()))) == list(map(expected, CHAT_IDS))


@pytest.mark.parametrize(
    ("program", "sql", "flags", "cause"),
    [
        ("psql", 'select json_agg(m) from "Message_v2" m;', ["-At"], "--group-by chatId"),
        ("sqlite3", "select * from uimessage_messages;", ["-json"], "--group-by chat"),
        ("psql", 'copy "Message_v2" to stdout;', [], "COPY text"),
        ("psql", 'copy (select row_to_json(m) from "Message_v2" m) to stdout;', [], "COPY text"),
        (
            "psql",
            'copy (select json_agg(m) from "Message_v2" m group by "chatId") to stdout;',
            [],
            "COPY text",
        ),
        ("psql", 'select * from "Message_v2";', [], "as psql or sqlite3 prints it"),
        ("sqlite3", 'select * from "Message_v2";', [], "as psql or sqlite3 prints it"),
    ],
    ids=range(7),
)
def test_an_export_that_cannot_be_read_as_it_is_says_why(clients, program, sql, flags, cause):
    Path("in").write_bytes(clients[program](sql, *flags))
    with pytest.raises(ui.ValidationError, match=cause):
        bulk.convert("in", "out")
