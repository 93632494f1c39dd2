"""Callbacks that come back into their stream, and calls from a thread or a task outside it."""

import asyncio

import pytest

import uimessage as ui
from chat import FINISH, MASKED, OPEN, kinds, of_sse, read, run, source, turns, until


async def endless(writer):
    writer.write(OPEN)
    await asyncio.Event().wait()


async def test_on_end_may_shut_down_without_waiting_for_itself(caplog):
    other = aiter(ui.create_ui_message_stream(endless))
    await anext(other)
    await read(ui.create_ui_message_stream(lambda _: None, on_end=lambda _: ui.shutdown(0.01)))
    assert not caplog.records
    assert kinds(await read(other))[-1] == "error"


async def test_a_merged_streams_on_end_may_close_the_outer_one(caplog):
    ends = []
    inner = ui.create_ui_message_stream(lambda writer: writer.write(FINISH), on_end=lambda _: outer.aclose())
    outer = ui.create_ui_message_stream(lambda writer: writer.merge(inner), on_end=ends.append)
    await read(outer)
    assert [end.finish_reason for end in ends] == [FINISH.get("finishReason")]
    assert not caplog.records


async def test_an_on_error_that_is_cancelled_costs_no_save():
    def cancelled(_):
        raise asyncio.CancelledError

    assert (await run(lambda _: 1 / 0, on_error=cancelled))[0] == [MASKED]
    ends, step = [], {"type": "finish-step"}
    options = {"on_step_end": lambda _: 1 / 0, "on_error": cancelled, "on_end": ends.append}
    await read(ui.create_ui_message_stream(lambda writer: writer.write(step), **options))
    assert len(ends) == 1


async def test_cancelling_every_task_cuts_no_save_short():
    log, before = [], asyncio.all_tasks()

    async def save(_):
        log.append("begun")
        await until(lambda: "cancelled" in log)
        log.append("saved")

    reader = asyncio.create_task(read(ui.create_ui_message_stream(lambda _: None, on_end=save)))
    await until(lambda: log)
    for task in (tasks := asyncio.all_tasks() - before):
        task.cancel()
    log.append("cancelled")
    await asyncio.wait(tasks)
    assert (log[-1], reader.cancelled()) == ("saved", True)


async def test_a_task_group_inside_on_end_works():
    async def fail():
        await turns()
        raise OSError

    async def save(_):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())
            await asyncio.Event().wait()

    assert await read(ui.create_ui_message_stream(lambda _: None, on_end=save)) == [MASKED]


async def test_a_worker_thread_may_merge():
    chunks, _ = await run(lambda writer: asyncio.to_thread(writer.merge, source(FINISH)))
    assert kinds(chunks) == ["start", "finish"]


def test_another_loop_may_close_a_stream():
    ends = []
    stream = ui.create_ui_message_stream(endless, on_end=ends.append)
    next(body := stream.sse_sync())
    asyncio.run(stream.aclose())
    assert ([end.is_cancelled for end in ends], list(body)) == ([True], [])


def test_a_sync_read_inside_a_sync_stream_does_not_block_every_other():
    ends, inner = [], ui.create_ui_message_stream(endless)
    outer = ui.create_ui_message_stream(lambda _: next(inner.sse_sync()), on_end=ends.append)
    assert of_sse(b"".join(outer.sse_sync())) == [MASKED]
    assert "merge" in str(ends[0].outcome.error)


async def test_a_stream_that_is_aborted_and_never_read_is_saved():
    ends = []
    stream = ui.create_ui_message_stream(pytest.fail, on_end=ends.append)
    stream.abort()
    await until(lambda: ends)
    assert kinds(await read(stream)) == ["start", "abort"]
    assert [end.is_aborted for end in ends] == [True]
