"""OpenTelemetry's real instrumentors see what goes through a vendor's client."""

import json
import subprocess
import sys

import pytest

from models.loopback import provider
from models.wire import EVENTS

pytestmark = pytest.mark.packages

# An instrumentor patches the vendor's classes, so each runs in a process of its own.
PROGRAM = """
import asyncio, json, sys
import uimessage as ui
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

format, url, when = sys.argv[1:]
if format == "anthropic":
    from anthropic import AsyncAnthropic as Client
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor as Instrumentor
    from uimessage.providers.anthropic import Model
else:
    from openai import AsyncOpenAI as Client
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor as Instrumentor
    from uimessage.providers.openai_chat import Model

tracers, spans = TracerProvider(), InMemorySpanExporter()
tracers.add_span_processor(SimpleSpanProcessor(spans))

async def main():
    async with Client(base_url=url, api_key="none") as client:
        early = Model(client, "m", unknown_to_the_sdk=1)
        Instrumentor().instrument(tracer_provider=tracers)
        model = early if when == "before" else Model(client, "m", unknown_to_the_sdk=1)
        result = ui.stream_text(model, "Is Oslo cold?")
        return ui.assemble([chunk async for chunk in result])["parts"][-1]["text"], result.usage

text, usage = asyncio.run(main())
[span] = spans.get_finished_spans()
content = str(dict(span.attributes))
counts = [span.attributes[f"gen_ai.usage.{kind}_tokens"] for kind in ("input", "output")]
print(json.dumps([text, content, counts, [usage.input_tokens, usage.output_tokens]]))
"""


@pytest.mark.parametrize(("format", "model_made"), [("openai-chat", "before"), ("anthropic", "after")])
def test_an_instrumentor_sees_the_prompt_the_reply_and_the_token_counts(format, model_made):
    events = EVENTS[format]("Very cold.")
    if format == "anthropic":
        # This instrumentor adds the placeholder in the first event to the total in the last.
        events[0]["message"]["usage"]["output_tokens"] = 0
    with provider(events) as server:
        command = [sys.executable, "-c", PROGRAM, format, server.url, model_made]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    text, content, traced_counts, our_counts = json.loads(result.stdout)
    assert (text, traced_counts, our_counts) == ("Very cold.", [10, 5], [10, 5])
    assert "Is Oslo cold?" in content
    assert "Very cold." in content
