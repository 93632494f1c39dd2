"""Input without end is refused in one line, under a cap on memory and time."""

import gzip
import sys
from pathlib import Path

import pytest

import uimessage as ui
from bulk.transcripts import lines, record, run
from chat import START, to_sse
from uimessage import bulk

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def capped(*arguments):
    import resource

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    return run(*arguments, preexec_fn=cap)


def bomb(head, filler, mebibytes=4096):
    member = gzip.compress(filler * ((1 << 20) // len(filler)))
    Path("in.gz").write_bytes(gzip.compress(head) + member * mebibytes)


@on_linux
@pytest.mark.parametrize(
    ("command", "head", "filler", "option"),
    [
        ("convert", b"", b"\0", "max_record_bytes"),
        ("convert", b'[]\n[]\n{"messages":"', b"x", "max_record_bytes"),
        ("upgrade", b"[", b"[", "max_record_bytes"),
        ("validate", b"{\n", b" \n", "max_record_bytes"),
        ("assemble", b'{"type":"', b"x", "max_event_bytes"),
        ("assemble", b"data: ", b"x", "max_event_bytes"),
        ("assemble", b"", b" ", "max_event_bytes"),
        ("assemble", b"", b"data: " + b"x" * 99 + b"\n", "max_event_bytes"),
    ],
    ids=range(8),
)
def test_a_compression_bomb_is_refused(command, head, filler, option):
    bomb(head, filler)
    result = capped(command, "in.gz", "--jobs", 2)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert line.startswith("in.gz:")
    assert line.endswith(f"raise {option}")


@on_linux
def test_running_out_of_memory_below_the_limit_is_no_crash():
    bomb(b"", b"x")
    result = capped("convert", "in.gz", "-j", 2, "-o", "out", "--max-record-bytes", 1 << 40)
    assert result.returncode == 1
    assert "no memory" in result.stderr
    assert list(Path().iterdir()) == [Path("in.gz")]


@on_linux
@pytest.mark.parametrize("head", [b"", b'{"messages":'])
def test_deep_nesting_is_refused(head):
    bomb(head, b"[", mebibytes=32)
    result = capped("convert", "in.gz", "--jobs", 2)
    assert result.returncode == 1
    assert result.stderr.startswith("in.gz:1: nested more than 256 deep")


@pytest.mark.parametrize("padding", [99, 900_000])
def test_the_limit_on_a_record_is_exact_and_names_its_line(padding):
    large = lines([record(1, padding)])
    Path("in").write_bytes(lines([record(0)]) + large * 3)
    assert bulk.convert("in", "out", max_record_bytes=len(large) - 1).records == 4
    with pytest.raises(ui.LimitError, match="in:2: a record is over"):
        bulk.convert("in", "out", rejects="rejects", max_record_bytes=len(large) - 2)


def test_the_limit_on_an_event_is_an_option():
    result = run("check", "--max-event-bytes", 5, input=to_sse(START))
    assert (result.returncode, result.stdout[:36]) == (1, b"<stdin>:1: an event is over 5 bytes;")


@on_linux
def test_more_values_than_memory_can_list_are_refused():
    Path("in.gz").write_bytes(gzip.compress(b'{"messages":[' + b"0," * (20 << 20) + b"0]}\n", 1))
    result = capped("convert", "in.gz", "--jobs", 1)
    assert result.returncode == 1
    assert "too many values" in result.stderr
