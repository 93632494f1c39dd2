"""From a model's call to its result: checking the input, asking for approval, and running the tool."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from uimessage import _core
from uimessage._awaiting import iterating, resolved
from uimessage._messages.schema import adapter
from uimessage._models.approvals import Approvals
from uimessage._models.relay import Chunk, Relay
from uimessage._models.tool import Tool, ToolContext, ToolError
from uimessage._models.tool_function import Keywords
from uimessage._streams.events import logger
from uimessage._streams.writer import generate_id

if TYPE_CHECKING:
    import pydantic

FAULTS_SHOWN = 5


def definitions(format: str, tools: Mapping[str, Tool], approvals: Approvals | None) -> list[dict[str, Any]]:
    """The tools as a provider is told of them. A tool that could never run is refused here."""
    described = []
    for name, tool in tools.items():
        if not isinstance(tool, Tool):
            raise _refusal(name, "expected a Tool; decorate the function with @tool")
        if tool.needs_approval and approvals is None:
            raise _refusal(name, "needs approval; pass approvals=Approvals(secret, scope=...)")
        if tool.needs_approval and tool.execute is None:
            raise _refusal(
                name, "the browser runs this tool, so the browser must ask for approval; or add execute"
            )
        if isinstance(tool.input_schema, Mapping):
            raise _refusal(name, "input_schema is a type, such as a model or a TypedDict, not a JSON Schema")
        schema = {"type": "object", "properties": {}}
        if tool.input_schema is not None:
            schema = _json_schema(adapter(tool.input_schema))
        if schema.get("type") != "object":
            raise _refusal(name, "providers take only an object as input; use a model or a TypedDict")
        described.append(_core.tool_definition(format, name, tool.description, schema))
    return described


def _refusal(name: str, reason: str) -> _core.ValidationError:
    error = _core.ValidationError(f"tools.{name}: {reason}")
    error.path, error.reason = f"tools.{name}", reason
    return error


@lru_cache(maxsize=1024)
def _json_schema(reader: "pydantic.TypeAdapter[Any]") -> dict[str, Any]:
    schema = reader.json_schema()
    if "$ref" in schema:  # A type that contains itself.
        name = schema.pop("$ref").rpartition("/")[2]
        schema |= schema["$defs"][name]
    return schema


class Accepted(NamedTuple):
    call: Chunk
    """The `tool-input-available` chunk, whose input is as the model wrote it."""
    tool: Tool
    input: Any
    """As the tool's schema reads it."""


class Toolbox:
    """The tools of one reply. Each call that it takes on gets a result, even if its tool fails."""

    def __init__(
        self, tools: Mapping[str, Tool], context: object, approvals: Approvals | None, relay: Relay
    ) -> None:
        self._tools, self._context, self._approvals = tools, context, approvals
        self._reply, self._writer = relay.reply, relay.writer
        self._unanswered: set[str] = set()
        """The calls that the server is to run, from their announcement to the next chunk about them."""
        relay.writer._run.before_stop(self.interrupt)

    def _write(self, chunk: Chunk) -> None:
        self._reply.write(chunk)
        self._unanswered.discard(chunk["toolCallId"])

    def interrupt(self) -> None:
        """Saved with no result, a call would look like one for the browser, which could then forge one."""
        while self._unanswered:
            call_id = self._unanswered.pop()
            with suppress(_core.UIMessageError):
                self._writer.write(
                    {"type": "tool-output-error", "toolCallId": call_id, "errorText": _core.INTERRUPTED}
                )

    def _describe(self, error: BaseException) -> str:
        return str(error) if isinstance(error, ToolError) else self._writer.on_error(error)

    def fail(self, call: Chunk, text: str) -> None:
        self._write({"type": "tool-output-error", "toolCallId": call["toolCallId"], "errorText": text})

    def _read(self, call: Chunk) -> Accepted:
        if (tool := self._tools.get(call["toolName"])) is None:
            raise ToolError(f"There is no such tool. The tools are: {', '.join(self._tools) or 'none'}.")
        if tool.input_schema is None:
            return Accepted(call, tool, call["input"])
        from pydantic import ValidationError

        try:
            return Accepted(call, tool, adapter(tool.input_schema).validate_json(_core.dumps(call["input"])))
        except ValidationError as error:
            faults = error.errors(include_input=False)[:FAULTS_SHOWN]
            texts = (f"{'.'.join(map(str, fault['loc'])) or 'input'}: {fault['msg']}" for fault in faults)
            raise ToolError(f"Invalid input: {'; '.join(texts)}") from None

    def announce(self, call: Chunk) -> Accepted | None:
        """Send a call that the model has finished. A bad one goes out as an error, and gives `None`."""
        accepted = None
        if call["type"] == "tool-input-available":
            try:
                accepted = self._read(call)
            except Exception as error:
                call = call | {"type": "tool-input-error", "errorText": self._describe(error)}
        self._write(call)
        if accepted is not None and accepted.tool.execute is not None:
            self._unanswered.add(call["toolCallId"])
        return accepted

    async def settle(self, calls: Sequence[Accepted]) -> bool:
        """Run the calls that need nobody else, and say whether those were all."""
        ready, waiting = [], False
        for accepted in calls:
            call, tool, input = accepted
            try:
                needs = tool.needs_approval
                asks = await resolved(needs(input)) if callable(needs) else needs
            except Exception as error:
                self.fail(call, self._describe(error))
                continue
            if asks:
                self._ask(call)
            if asks or tool.execute is None:
                waiting = True
            else:
                ready.append(accepted)
        await self._run_all(ready)
        return not waiting

    def _ask(self, call: Chunk) -> None:
        approval_id = generate_id()
        self._write(
            {
                "type": "tool-approval-request",
                "approvalId": approval_id,
                "toolCallId": call["toolCallId"],
                "signature": self._approvals and self._approvals.sign(approval_id, call),
            }
        )

    async def resume(self, open_calls: Sequence["_core.OpenCall"]) -> bool:
        """Carry out the user's decisions, and say whether the model can go on."""
        ready, waiting = [], False
        for item in open_calls:
            call, state = item["call"], item["state"]
            if state == "denied":
                self._write({"type": "tool-output-denied", "toolCallId": call["toolCallId"]})
            elif state == "approved":
                try:
                    ready.append(await self._verify(item))
                except Exception as error:
                    self.fail(call, self._describe(error))
            elif state != "hosted" and (tool := self._tools.get(call["toolName"])) is not None:
                waiting = waiting or state == "asked" or tool.execute is None
        await self._run_all(ready)
        return not waiting

    async def _verify(self, item: "_core.OpenCall") -> Accepted:
        refusal: str | None = "is not valid"
        if self._approvals is not None:
            refusal = await self._approvals.refusal(item["approvalId"], item["call"], item.get("signature"))
        if refusal is not None:
            logger.warning("A tool was not run, because its approval %s", refusal)
            raise ToolError(f"The tool was not run, because its approval {refusal}.")
        return self._read(item["call"])

    async def _run_all(self, calls: Sequence[Accepted]) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for accepted in calls:
                    group.create_task(self._run(accepted))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _run(self, accepted: Accepted) -> None:
        call, tool, input = accepted
        chunk = {"type": "tool-output-available", "toolCallId": call["toolCallId"]}
        try:
            if tool.execute is None:
                raise ToolError("The server cannot run this tool.")
            output = await _start(tool.execute, input, ToolContext(call["toolCallId"], self._context))
            if inspect.isgenerator(output) or inspect.isasyncgen(output):
                results, output = _stepped(output) if inspect.isgenerator(output) else output, None
                async with iterating(results):
                    async for output in results:
                        self._write(chunk | {"output": output, "preliminary": True})
                        await self._writer.drain()
            self._write(chunk | {"output": output})
        except (Exception, asyncio.CancelledError) as error:
            # A CancelledError is a failure if it came from something that the tool awaited.
            if (task := asyncio.current_task()) is not None and task.cancelling():
                raise
            self.fail(call, self._describe(error))


async def _start(execute: Callable[..., Any], input: Any, context: ToolContext[object]) -> Any:
    """Call a tool, in a worker thread unless it is async."""
    if isinstance(execute, Keywords):
        function, call = execute.function, partial(execute, input, context)
    else:
        function, call = execute, partial(execute, *(input, context)[: _arity(execute)])
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return await resolved(call())
    return await resolved(await asyncio.to_thread(_call_sync, call))


def _call_sync(call: Callable[[], object]) -> object:
    try:
        return call()
    except StopIteration as error:  # A future cannot hold this one, and would never finish.
        raise RuntimeError("the tool raised StopIteration") from error


def _arity(execute: Callable[..., Any]) -> int:
    """How many of the input and the context a function takes."""
    parameters = inspect.signature(execute).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind <= parameter.VAR_POSITIONAL]
    wants_context = len(positional) > 1 and positional[1].default is inspect.Parameter.empty
    return 2 if wants_context else min(len(positional), 1)


async def _stepped(generator: Iterator[object]) -> AsyncGenerator[object, None]:
    """The values of a sync generator, each made in a worker thread."""
    end = object()
    while (value := await asyncio.to_thread(next, generator, end)) is not end:
        yield value
