"""The same jobs as other Python packages do them. Each says where its work differs from ours."""

import sys
from types import SimpleNamespace

import httpx2
import openai
import orjson
from pydantic_ai import Agent
from pydantic_ai import messages as pai
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter, VercelAIEventStream

from jobs import crowd, flow, gather, last, run

QUESTION = VercelAIAdapter.build_run_input(
    b'{"id":"c","trigger":"submit-message","messages":[{"id":"u","role":"user","parts":[{"type":"text","text":"?"}]}]}'
)


def streaming(stream):
    return {
        "write": lambda tokens: run(gather(stream(tokens, False))),
        "paced": lambda tokens: run(crowd(lambda: stream(tokens, True))),
    }


def _client(reads):
    """The vendor's client with no network behind it."""

    def answer(request):
        return httpx2.Response(200, content=flow(reads), headers={"content-type": "text/event-stream"})

    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    return openai.AsyncOpenAI(api_key="unused", base_url="http://127.0.0.1", http_client=http)


# orjson only parses or only encodes. It checks and assembles nothing: the least that Python could spend.


async def _orjson_stream(tokens, paced):
    async for token in flow(tokens, paced):
        yield b"data: %b\n\n" % orjson.dumps({"type": "text-delta", "id": "0", "delta": token})


def _orjson_events(reads):
    return [orjson.loads(event[6:]) for event in b"".join(reads).split(b"\n\n")[:-2]]


ORJSON = SimpleNamespace(
    **streaming(_orjson_stream),
    assemble=_orjson_events,
    tool_input=_orjson_events,
    provider=_orjson_events,
    convert_json=lambda bodies: last(lambda body: orjson.dumps(orjson.loads(body)), bodies),
    convert=lambda bodies: last(orjson.loads, bodies),
    validate=lambda bodies: last(orjson.loads, bodies),
)

# pydantic-ai writes from its own events and assembles no UI message. It converts to its own message
# classes, and its `provider` is a whole agent run. It cannot read a UI stream.


def _pydantic_ai_stream(tokens, paced):
    async def events():
        yield pai.PartStartEvent(index=0, part=pai.TextPart(""))
        async for token in flow(tokens, paced):
            yield pai.PartDeltaEvent(index=0, delta=pai.TextPartDelta(token))

    stream = VercelAIEventStream(QUESTION, sdk_version=7)
    return stream.encode_stream(stream.transform_stream(events()))


def _pydantic_ai_convert(body):
    return VercelAIAdapter.load_messages(VercelAIAdapter.build_run_input(body).messages)


def _pydantic_ai_provider(reads):
    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=_client(reads))))
    adapter = VercelAIAdapter(agent, QUESTION, sdk_version=7)
    return run(gather(adapter.encode_stream(adapter.run_stream())))


PYDANTIC_AI = SimpleNamespace(
    **streaming(_pydantic_ai_stream),
    convert_json=lambda bodies: last(
        lambda body: pai.ModelMessagesTypeAdapter.dump_json(_pydantic_ai_convert(body)), bodies
    ),
    convert=lambda bodies: last(_pydantic_ai_convert, bodies),
    validate=lambda bodies: last(VercelAIAdapter.build_run_input, bodies),
    provider=_pydantic_ai_provider,
)

# The openai SDK only iterates over its events. It makes no UI stream.


async def _openai_events(reads):
    return await gather(await _client(reads).chat.completions.create(model="m", messages=[], stream=True))


OPENAI = SimpleNamespace(provider=lambda reads: run(_openai_events(reads)))

PEERS = {"orjson": ORJSON, "pydantic-ai": PYDANTIC_AI, "openai": OPENAI}

if sys.version_info >= (3, 12):
    import peer_vercel

    PEERS["ai (Python)"] = SimpleNamespace(
        **streaming(peer_vercel.stream), convert=peer_vercel.convert, validate=peer_vercel.validate
    )
