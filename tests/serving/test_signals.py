"""The signal hook in a program that is no server: its host hears each signal once, and may live on."""

import subprocess
import sys
import textwrap

import pytest

HEAD = """
import asyncio, os, signal
import uimessage as ui

heard = []

async def reply(seconds):
    ends = []
    options = {"on_end": ends.append, "on_error": str}
    async for _ in ui.create_ui_message_stream(lambda _: asyncio.sleep(seconds), **options):
        pass
    return type(ends[0].outcome.error).__name__

def listen(number, how):
    if how == "loop":
        asyncio.get_running_loop().add_signal_handler(number, heard.append, number)
    else:
        signal.signal(number, lambda number, _: heard.append(number))
    ui.abort_on_sigterm(0.1)
"""

every_host = pytest.mark.parametrize(
    ("how", "runner"),
    [
        ("signal", "asyncio"),
        ("loop", "asyncio"),
        pytest.param("signal", "uvloop", marks=pytest.mark.packages),
        pytest.param("loop", "uvloop", marks=pytest.mark.packages),
    ],
)


def printed(main, runner="asyncio", after=""):
    code = f"{HEAD}\n{textwrap.dedent(main)}\nimport {runner}\n{runner}.run(main())\n{after}"
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@every_host
def test_a_running_reply_is_cut_the_host_hears_once_and_later_replies_are_whole(how, runner):
    main = f"""
        async def main():
            listen(signal.SIGTERM, {how!r})
            for _ in range(2):
                running = asyncio.create_task(reply(600))
                await asyncio.sleep(0.01)
                os.kill(os.getpid(), signal.SIGTERM)
                print(await running)
                await asyncio.sleep(0.1)
                print(await reply(0.3), len(heard))
    """
    assert printed(main, runner) == ["ShutdownError", "NoneType", "1", "ShutdownError", "NoneType", "2"]


@every_host
def test_a_reply_that_starts_straight_after_a_signal_is_whole(how, runner):
    main = f"""
        async def main():
            listen(signal.SIGTERM, {how!r})
            os.kill(os.getpid(), signal.SIGTERM)
            print(await reply(0.3), len(heard))
    """
    assert printed(main, runner) == ["NoneType", "1"]


def test_other_signals_are_left_alone():
    main = """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.

        async def main():
            listen(signal.SIGQUIT, "signal")
            listen(signal.SIGTERM, "signal")
            running = asyncio.create_task(reply(0.3))
            await asyncio.sleep(0.01)
            os.kill(os.getpid(), signal.SIGQUIT)
            print(await running, len(heard))
    """
    after = "print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)"
    assert printed(main, after=after) == ["NoneType", "1", "True"]
