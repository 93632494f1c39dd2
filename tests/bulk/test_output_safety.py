"""Whatever ends a run early leaves the old output, and nothing beside it."""

import gzip
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import uimessage as ui
from bulk.transcripts import BAD, COMMAND, converted, lines, parsed, record, run, wait_until
from uimessage import bulk

MANY = lines(record(number, 1000) for number in range(1500))
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, links and devices")


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    Path("in").write_bytes(MANY)
    Path("out").write_text("old")


def assert_untouched():
    assert (Path("out").read_text(), sorted(os.listdir())) == ("old", ["in", "out"])


def test_a_bad_record_leaves_the_old_output():
    Path("in").write_bytes(MANY + lines([BAD]))
    assert run("convert", "in", "-o", "out").returncode == 1
    assert_untouched()


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_an_archive_that_is_cut_anywhere(suffix):
    bulk.upgrade("in", name := "archive" + suffix)
    whole = Path(name).read_bytes()
    for end in [0, 1, 3, 9, len(whole) // 2, len(whole) - 5, len(whole) - 1]:
        Path(name).write_bytes(whole[:end])
        with pytest.raises(ui.ProtocolError, match=rf"^{name}:\d+: the archive is cut short"):
            bulk.convert(name, "out", rejects="rejects")
    Path(name).unlink()
    assert_untouched()


def test_a_damaged_archive_fails_the_run_and_is_named():
    packed = gzip.compress(MANY)
    result = run("convert", "-o", "out", input=packed[:-8] + bytes(8))
    assert (result.returncode, "the archive is damaged" in result.stderr) == (1, True)
    assert_untouched()


@posix
def test_a_write_that_fails_half_way():
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    result = run("convert", "in", "-o", "out", preexec_fn=limit)
    assert (result.returncode, result.stderr) == (1, "out: File too large\n")
    assert_untouched()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_fails_the_run_with_one_line():
    with open("/dev/full", "wb") as full:
        result = run("convert", "in", stdout=full)
    assert (result.returncode, result.stderr) == (1, "<stdout>: No space left on device\n")
    Path("in").write_bytes(MANY + lines([BAD]))
    assert run("convert", "in", "-o", "out", "--rejects", "/dev/full").returncode == 1
    assert_untouched()


def start(*arguments):
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*COMMAND, *arguments], preexec_fn=allow_interrupts, **pipes)


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_the_input_is_silent(number):
    with start("convert", "-o", "out") as process:
        process.stdin.write(MANY)
        process.stdin.flush()
        wait_until(lambda: any(draft.stat().st_size for draft in Path().glob(".uimessage-*")))
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert b"Traceback" not in process.stderr.read()
    assert_untouched()


@posix
def test_ctrl_c_while_nobody_reads_the_output():
    with start("convert", "in") as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@posix
def test_a_closed_pipe_ends_quietly():
    with start("convert", "in") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


@posix
def test_a_closed_pipe_for_the_rejects_is_a_failure():
    Path("in").write_bytes(lines([BAD]) * 9000)
    with start("convert", "in", "-o", "out", "--rejects", "-") as process:
        process.stdout.close()
        assert process.wait(60) == 1
    assert_untouched()


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        "in -o in",
        "in -o ./soft.json",
        "in -o hard",
        "in --rejects in",
        ". -o in",
        "in -o new --rejects ./new",
        "in --rejects -",
        "-o in",
    ],
)
def test_an_output_that_is_also_an_input_is_a_usage_error(arguments):
    os.symlink("in", "soft.json")
    os.link("in", "hard")
    with open("in", "rb") as stdin:
        assert run("convert", *arguments.split(), stdin=stdin).returncode == 2
    assert Path("in").read_bytes() == MANY


def test_appending_to_the_input_is_a_usage_error():
    with open("in", "ab") as stdout:
        assert run("convert", "in", stdout=stdout).returncode == 2


def test_nothing_to_read_is_a_usage_error():
    os.mkdir("empty")
    assert [run("convert", name, "-o", "out").returncode for name in ("empty", "missing")] == [2, 2]
    with pytest.raises(ValueError, match="at least one"):
        bulk.convert(Path("empty").glob("*"), "out")
    with pytest.raises(FileNotFoundError):
        bulk.convert("missing", "out")
    os.rmdir("empty")
    assert_untouched()


@posix
def test_a_replaced_file_keeps_its_mode_and_its_link():
    os.chmod("out", 0o640)
    os.symlink("out", "link")
    bulk.convert("in", "link")
    assert (Path("link").is_symlink(), Path("out").stat().st_mode & 0o777) == (True, 0o640)
    assert parsed(Path("out").read_bytes())[-1] == converted(record(1499, 1000))
    bulk.convert("in", "new")
    assert Path("new").stat().st_mode == Path("in").stat().st_mode


@posix
def test_python_threads_run_during_a_bulk_job():
    os.mkfifo("pipe")
    feeder = threading.Thread(target=Path("pipe").write_bytes, args=[MANY])
    feeder.start()
    assert bulk.convert("pipe", "out").records == 1500
    feeder.join()


def test_the_progress_callback_sees_the_end_and_can_stop_the_run():
    def stop(read, total):
        if read == total == len(MANY):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        bulk.convert("in", "out", progress=stop)
    assert_untouched()


@posix
def test_a_terminal_shows_rate_and_time_left():
    import pty
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    subprocess.run([*COMMAND, "convert", "in", "-o", "out"], stderr=terminal, check=True, timeout=120)
    shown = b""
    while b"Converted 1,500 records" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert all(mark in shown for mark in (b"%|", b"[00:00<", b"B/s]"))
