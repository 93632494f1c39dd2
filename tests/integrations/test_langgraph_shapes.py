"""Graphs of random shapes. The reply has the words and the results that the graph's own state ends with."""

import asyncio
import itertools
import random

import pytest
from langchain_core.messages import AIMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Overwrite, RetryPolicy

import uimessage as ui
from chat import turns, user
from integrations.graphs import FakeModel, agent, reply
from models.wire import finish
from uimessage.testing import Call

pytestmark = pytest.mark.packages

RETRY = RetryPolicy(initial_interval=0, jitter=False)


class Shapes:
    """Each method gives a node. Every text and every result that they make is different."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()

    def words(self):
        return f"a{next(self.numbers)} b c"

    async def ask(self, *replies):
        await turns(self.random.randrange(30))
        return await FakeModel(replies=[*replies] or [self.words()]).ainvoke("Go.")

    def answering(self):
        async def node(_):
            return {"messages": [await self.ask()]}

        return node

    def routing(self):
        async def node(_):
            await self.ask([self.words(), Call("Route", {}, "r")])

        return node

    def choosing(self):
        async def node(_):
            drafts = await asyncio.gather(self.ask(), self.ask(), self.ask())
            return {"messages": self.random.sample(drafts, self.random.randrange(3))}

        return node

    def rewording(self):
        async def node(_):
            draft = await self.ask()
            return {"messages": [AIMessage(self.words(), id=self.random.choice([draft.id, None]))]}

        return node

    def retrying(self):
        attempts = [[self.words(), ConnectionError()], self.words()]

        async def node(_):
            return {"messages": [await self.ask(attempts.pop(0) if attempts else self.words())]}

        return node

    def using_a_tool(self):
        async def look():
            """Look."""
            await self.ask()
            return self.words()

        return agent(FakeModel(replies=[[self.words(), Call("look", {}, "c")], self.words()]), look)

    def delegating(self):
        inner, kept = self.graph(is_inner=True), self.random.choice([0, 1, 99])

        async def node(state):
            added = (await inner.ainvoke(state))["messages"][len(state["messages"]) :]
            return {"messages": added[-kept:] if kept else []}

        return node

    def guarded(self):
        """An answer, and then a node that may ask a model before it changes that."""

        async def guard(state):
            if self.random.random() < 0.5:
                await self.ask()
            *earlier, last = state["messages"]
            changes = [
                [AIMessage(self.words(), id=last.id)],
                [RemoveMessage(id=last.id), AIMessage(self.words())],
                Overwrite([*earlier, AIMessage(self.words())]),
                [],
            ]
            return {"messages": self.random.choice(changes)}

        return [self.answering(), guard]

    def graph(self, *, is_inner=False):
        kinds = [
            self.answering,
            self.routing,
            self.choosing,
            self.rewording,
            self.retrying,
            self.using_a_tool,
        ]
        kinds += [] if is_inner else [self.delegating, lambda: self.graph(is_inner=True)]
        graph, before = StateGraph(MessagesState), START
        for _ in range(self.random.randint(1, 3)):
            names = [f"n{next(self.numbers)}" for _ in range(self.random.choice([1, 1, 2]))]
            for name in names:
                graph.add_node(name, self.random.choice(kinds)(), retry_policy=RETRY).add_edge(before, name)
            before = names
            for node in self.guarded() if self.random.random() < 0.3 else ():
                name = f"n{next(self.numbers)}"
                graph.add_node(name, node).add_edge(before, name)
                before = name
        return graph.compile(None if is_inner else InMemorySaver())


@pytest.mark.parametrize("subgraphs", [False, True])
@pytest.mark.parametrize("version", [6, 7])
@pytest.mark.parametrize("seed", range(25))
async def test_the_reply_is_what_the_graph_added(seed, version, subgraphs):
    graph = Shapes(seed).graph()
    chunks, end = await finish(reply(graph, [user()], subgraphs=subgraphs), client_version=version)
    added = graph.get_state({"configurable": {"thread_id": "chat"}}).values["messages"][1:]
    parts = end.response_message["parts"]
    saved = [part.get("text") or part.get("output") for part in parts if part["type"] != "step-start"]
    assert (end.outcome.error, ui.assemble(chunks)) == (None, end.response_message)
    assert sorted(saved, key=str) == sorted(
        each.text for each in added if isinstance(each, AIMessage | ToolMessage)
    )
