"""Every job, by uimessage, the npm package and the Python peers, in one run. Each result is checked first."""

import json
import subprocess
from pathlib import Path

import pydantic_core
import pytest

import jobs
from peers import PEERS
from traffic import Traffic

traffic = Traffic()
TOKENS, CHATS, ARGUMENTS = traffic.tokens(1000), traffic.chats(500), {"orders": traffic.orders(1000)}
ANSWER, TOOL_CALL, COMPLETION = (
    traffic.answer(TOKENS),
    traffic.tool_call(ARGUMENTS),
    traffic.completion(TOKENS),
)
LAST_REPLY = json.loads(CHATS[-1])["messages"][-1]["parts"][-1]["text"]

WORK = {
    "write": (jobs.write, TOKENS),
    "paced": (jobs.paced, TOKENS),
    "assemble": (jobs.assemble, [ANSWER]),
    "tool_input": (jobs.assemble, [TOOL_CALL]),
    "convert_json": (jobs.convert_json, CHATS),
    "convert": (jobs.convert, CHATS),
    "validate": (jobs.validate, CHATS),
    "provider": (jobs.provider, [COMPLETION]),
}


def strings(value):
    """Every string in a result, in order, under the key that it has."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [(key, item)] if isinstance(item, str) else strings(item)
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)


def plain(result):
    """A result as JSON values: a stream as its events, a peer's objects as dicts."""
    if isinstance(result, bytes | str):
        return json.loads(result)
    if isinstance(result, list) and isinstance(result[0], bytes | str):
        text = "".join(piece.decode() if isinstance(piece, bytes) else piece for piece in result)
        return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]
    return pydantic_core.to_jsonable_python(result)


def essence(job, result):
    """What any contender's result must hold, whatever its shape."""
    found = list(strings(plain(result)))
    if WORK[job][1] is CHATS:
        return any(text == LAST_REPLY for _, text in found)
    if job == "tool_input":
        return [text for key, text in found if key == "note"] == [
            order["note"] for order in ARGUMENTS["orders"]
        ]
    return "".join(text for key, text in found if key in ("delta", "text", "content")) == "".join(TOKENS)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    work = {"tokens": TOKENS, "streams": jobs.STREAMS, "chats": [chat.decode() for chat in CHATS]}
    work |= {"answer": ANSWER.decode(), "toolCall": TOOL_CALL.decode(), "completion": COMPLETION.decode()}
    (path := tmp_path_factory.mktemp("work") / "work.json").write_text(json.dumps(work))
    command = ["node", Path(__file__).with_name("reference.mjs"), path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def ask(line):
            process.stdin.write(line.encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield ask


@pytest.mark.parametrize("job", WORK)
def test_uimessage(benchmark, job):
    benchmark.group, benchmark.extra_info["by"] = job, "uimessage"
    assert essence(job, benchmark(*WORK[job]))


@pytest.mark.parametrize("job", WORK)
def test_npm(benchmark, node, job):
    benchmark.group, benchmark.extra_info["by"] = job, "ai (Node)"
    theirs, ours = node(job + "?"), WORK[job][0](WORK[job][1])
    assert essence(job, theirs)
    if isinstance(ours, dict):
        assert theirs["parts"] == ours["parts"]
    elif WORK[job][1] is CHATS:
        assert plain(theirs) == plain(ours)
    benchmark(node, job)


@pytest.mark.parametrize(("peer", "job"), [(name, job) for name, peer in PEERS.items() for job in vars(peer)])
def test_peer(benchmark, peer, job):
    benchmark.group, benchmark.extra_info["by"] = job, peer
    assert essence(job, benchmark(getattr(PEERS[peer], job), WORK[job][1]))
