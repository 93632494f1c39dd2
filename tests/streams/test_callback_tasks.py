"""The tasks that a callback creates are as safe from a sweep as the callback, and only while it runs."""

import asyncio
import contextvars

import pytest

import uimessage as ui
from chat import FINISH, read, turns, until, user
from streams.wirings import WIRINGS, Turn
from uimessage.testing import Call, ScriptedModel


async def gathered(save):
    await asyncio.gather(save(), asyncio.sleep(0))


async def waited_for(save):
    await asyncio.wait_for(save(), 600)


async def in_a_group(save):
    async with asyncio.TaskGroup() as group:
        group.create_task(save())


async def shielded(save):
    await asyncio.shield(save())


async def two_deep(save):
    await asyncio.create_task(gathered(lambda: waited_for(save)), name="save")


def returned(save):
    return asyncio.gather(save())


WAYS = [gathered, waited_for, in_a_group, shielded, two_deep, returned]


class Store:
    def __init__(self):
        self.log = []

    async def save(self):
        self.log.append("begun")
        await asyncio.sleep(0.01)
        self.log.append("saved")


async def saving(store):
    while not store.log:
        await asyncio.sleep(0)


@pytest.mark.parametrize("wiring", WIRINGS)
@pytest.mark.parametrize("way", WAYS)
def test_the_end_of_asyncio_run_spares_the_tasks_of_on_end(wiring, way):
    store = Store()

    async def main():
        result = ui.stream_text(ScriptedModel("Hi."), "?")
        await Turn(wiring).start(result, [user()], on_end=lambda _: way(store.save))
        await saving(store)

    asyncio.run(main())
    assert store.log == ["begun", "saved"]


@pytest.mark.parametrize("callback", ["on_end", "on_checkpoint", "on_step_end"])
@pytest.mark.parametrize("way", WAYS)
async def test_sweeps_at_every_turn_of_the_loop_spare_the_tasks_of_a_callback(callback, way):
    store, others = Store(), asyncio.all_tasks()
    result = ui.stream_text(ScriptedModel(Call("f"), "Hi."), "?", tools={"f": ui.Tool(execute=lambda: 1)})
    turn = await Turn("direct").start(result, [user()], **{callback: lambda _: way(store.save)})
    await saving(store)
    while asyncio.all_tasks() - others:
        await turn.sweep()
        await asyncio.sleep(0)
    assert store.log.count("begun") == store.log.count("saved")


def test_a_task_that_on_end_leaves_behind_holds_up_no_exit():
    store, tasks = Store(), []

    async def on_end(_):
        tasks.append(asyncio.create_task(asyncio.Event().wait()))
        await store.save()

    async def main():
        await Turn("direct").start(ui.stream_text(ScriptedModel("Hi."), "?"), [user()], on_end=on_end)
        await saving(store)

    asyncio.run(main())
    assert (store.log, tasks[0].cancelled()) == (["begun", "saved"], True)


async def test_a_callback_can_cancel_its_own_tasks_and_anyone_can_afterwards():
    tasks = []

    async def on_end(_):
        tasks.extend(asyncio.create_task(asyncio.Event().wait()) for _ in range(2))
        tasks[0].cancel()
        await until(tasks[0].cancelled)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asyncio.gather(asyncio.Event().wait()), 0.001)

    chunks = await read(ui.create_ui_message_stream(lambda writer: writer.write(FINISH), on_end=on_end))
    assert (chunks[-1], tasks[1].cancel()) == (FINISH, True)
    await until(tasks[1].cancelled)


async def test_other_code_keeps_its_task_factory_while_a_callback_runs():
    store, loop = Store(), asyncio.get_running_loop()

    def factory(loop, work, **options):
        return asyncio.Task(work, loop=loop, **options)

    loop.set_task_factory(factory)
    stream = ui.create_ui_message_stream(lambda _: None, on_end=lambda _: gathered(store.save))
    reader = asyncio.create_task(read(stream))
    while not reader.done():
        assert loop.get_task_factory() is factory
        await turns(1)
    assert store.log == ["begun", "saved"]


async def test_a_task_factory_that_a_callback_sets_stays():
    loop, made = asyncio.get_running_loop(), []

    async def on_end(_):
        earlier = loop.get_task_factory()

        def factory(loop, work, **options):
            made.append(work)
            return earlier(loop, work, **options) if earlier else asyncio.Task(work, loop=loop, **options)

        loop.set_task_factory(factory)

    await read(ui.create_ui_message_stream(lambda _: None, on_end=on_end))
    task = asyncio.create_task(work := asyncio.Event().wait())
    assert (made, task.cancel()) == ([work], True)
    await until(task.cancelled)


async def test_other_code_can_cancel_a_callbacks_task_that_has_a_new_context():
    tasks = []

    async def on_end(_):
        tasks.append(asyncio.create_task(asyncio.Event().wait(), context=contextvars.Context()))
        await asyncio.wait(tasks)

    reader = asyncio.create_task(read(ui.create_ui_message_stream(lambda _: None, on_end=on_end)))
    await until(lambda: tasks)
    assert tasks[0].cancel()
    await reader
