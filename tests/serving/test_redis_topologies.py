"""Resuming through a real Redis cluster, and across real failovers."""

import asyncio
import signal
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress

import pytest
from redis import Redis
from redis.asyncio import RedisCluster

import uimessage as ui
from chat import kinds, read, text_of
from processes import eventually, free_port, running
from serving.reply import Reply
from serving.test_redis import resumed, workers
from uimessage.resume import StreamInUseError

pytestmark = [pytest.mark.packages, pytest.mark.redis]


@contextmanager
def node(folder, *options):
    """A server and a client of it."""
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    command += ["--dbfilename", f"{port}.rdb", "--repl-diskless-sync-delay", 0, *options]
    with running(command, port, folder / f"{port}.log") as process, Redis("127.0.0.1", port) as client:
        client.port, client.process = port, process
        yield client


@contextmanager
def cluster_of_three(folder):
    with ExitStack() as stack:
        nodes = []
        for number, slots in enumerate([range(5461), range(5461, 10923), range(10923, 16384)]):
            bus = free_port()
            options = ["--cluster-enabled", "yes", "--cluster-config-file", f"{number}.conf"]
            options += ["--cluster-port", bus, "--cluster-require-full-coverage", "no"]
            nodes.append(client := stack.enter_context(node(folder, *options)))
            client.execute_command("CLUSTER ADDSLOTS", *slots)
            client.execute_command("CLUSTER SET-CONFIG-EPOCH", number + 1)
            for other in nodes[:-1]:
                other.execute_command("CLUSTER MEET", "127.0.0.1", client.port, bus)
        whole = {"cluster_state": "ok", "cluster_slots_ok": "16384"}.items()
        eventually(lambda: all(whole <= client.execute_command("CLUSTER INFO").items() for client in nodes))
        yield nodes


@asynccontextmanager
async def cluster_workers(nodes, **options):
    async with RedisCluster("127.0.0.1", nodes[0].port) as client, workers(client, **options) as both:
        yield both


async def start_many(streams, count):
    replies = [Reply() for _ in range(count)]
    await asyncio.gather(*(streams.start(n, reply.stream, owner="me") for n, reply in enumerate(replies)))
    return replies


async def test_a_cluster_spreads_streams_and_resumes_refuses_and_stops_them(tmp_path, caplog):
    with cluster_of_three(tmp_path) as nodes:
        async with cluster_workers(nodes, timeout=30) as (one, two):
            replies = await start_many(one, 60)
            assert all(client.keys("*:live") for client in nodes)
            replays = [await two.resume(n, owner="me") for n in range(60)]
            readers = [asyncio.create_task(read(replay)) for replay in replays]
            with pytest.raises(StreamInUseError):
                await two.start(1, Reply().stream, owner="me")
            assert await two.stop(0, owner="me")
            for reply in replies:
                reply.gate.set()
            stopped, *rest = await asyncio.gather(*readers)
    assert kinds(stopped)[-1] == "abort"
    assert {text_of(ui.assemble(chunks)) for chunks in rest} == {"onetwo"}
    assert "Redis failed" not in caplog.text


async def test_a_dead_node_of_a_cluster_costs_only_its_own_streams(tmp_path):
    with cluster_of_three(tmp_path) as nodes:
        async with cluster_workers(nodes, lease=8, timeout=1) as (one, two):
            replies = await start_many(one, 30)
            readers = [asyncio.create_task(read(await resumed(two, n))) for n in range(30)]
            doomed = len(nodes[2].keys("*:live"))
            nodes[2].process.send_signal(signal.SIGKILL)
            for reply in replies:
                reply.gate.set()
            ends = [kinds(chunks)[-1] for chunks in await asyncio.gather(*readers)]
    assert 0 < doomed == ends.count("error") < 30
    assert [text_of(reply.ends[0].response_message) for reply in replies] == ["onetwo"] * 30


class Address:
    """A name for the primary, as a managed Redis has: a change moves only the connections made after it."""

    def __init__(self, port):
        self.port, self.tasks = port, []

    async def connect(self, reader, writer):
        self.tasks.append(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(self.carry(reader, far_writer), self.carry(far_reader, writer))

    async def carry(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()


@asynccontextmanager
async def replicated(folder):
    """Two workers on a primary with a replica, and a function that makes the replica the primary."""
    async with AsyncExitStack() as stack:
        old = stack.enter_context(node(folder))
        new = stack.enter_context(node(folder, "--replicaof", "127.0.0.1", old.port))
        eventually(lambda: new.info()["master_link_status"] == "up")
        address = Address(old.port)
        front = await stack.enter_async_context(await asyncio.start_server(address.connect, "127.0.0.1", 0))

        def fail_over(*, old_follows):
            old.set("mark", 1)
            eventually(lambda: new.get("mark"))
            new.replicaof("NO", "ONE")
            old.replicaof("127.0.0.1", new.port if old_follows else free_port())
            address.port = new.port

        async with workers(f"redis://127.0.0.1:{front.sockets[0].getsockname()[1]}", timeout=30) as both:
            yield *both, fail_over
        await asyncio.gather(*address.tasks)


@pytest.mark.parametrize("old_follows", [True, False], ids=["replica", "stale-replica"])
async def test_a_live_stream_can_be_resumed_after_a_failover(tmp_path, old_follows):
    async with replicated(tmp_path) as (one, two, fail_over):
        await one.start("c", (reply := Reply()).stream, owner="me")
        assert await two.resume("other", owner="me") is None
        fail_over(old_follows=old_follows)
        replay = await two.resume("c", owner="me")
        reply.gate.set()
        chunks = await read(replay)
    assert (text_of(ui.assemble(chunks)), kinds(chunks).count("error")) == ("onetwo", 0)


async def test_the_first_requests_after_a_failover_reach_the_new_primary(tmp_path, caplog):
    async with replicated(tmp_path) as (one, two, fail_over):
        for streams in (one, two):
            await asyncio.gather(*(streams.resume(n, owner="me") for n in range(8)))
        fail_over(old_follows=False)
        await one.start("c", Reply().stream, owner="me")
        replay = await two.resume("c", owner="me")
        with pytest.raises(StreamInUseError):
            await two.start("c", Reply().stream, owner="me")
        assert await two.stop("c", owner="me")
        assert kinds(await read(replay))[-1] == "abort"
    assert "Redis failed" not in caplog.text
