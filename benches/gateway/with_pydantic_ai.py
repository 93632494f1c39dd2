"""The same gateway on pydantic-ai."""

import os

import openai
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

http = openai.DefaultAioHttpClient() if os.environ["TRANSPORT"] == "aiohttp" else None
client = openai.AsyncOpenAI(api_key="unused", base_url=os.environ["PROVIDER"], http_client=http)
agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client)))
saved = []


async def save(result):
    saved.append(VercelAIAdapter.dump_messages(result.all_messages())[-1].parts[-1].text)


async def chat(request):
    return await VercelAIAdapter.dispatch_request(request, agent=agent, sdk_version=7, on_complete=save)


app = Starlette(
    routes=[Route("/chat", chat, methods=["POST"]), Route("/saved", lambda _: JSONResponse(saved))]
)
