"""The tool loop: ask, run the tools that the model calls, and ask again until it answers.

The loop is ours and not `pydantic_ai.Agent`'s, so that every call reaches the toolbox, even one
to a tool that is not on offer, and every request passes one place that retries and meters it.
"""

import asyncio
import itertools

from pydantic_ai import exceptions as api
from pydantic_ai import messages as chat
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from agentctl.core.model import Answer, ModelError, Request
from agentctl.core.settings import Price
from agentctl.core.text import counted, well_formed
from agentctl.models.backends.connection import Connection
from agentctl.models.failures import explain
from agentctl.models.meter import Meter
from agentctl.models.retry import seconds_before_retry

# What some OpenAI-compatible servers say instead of "stop".
OTHER_STOPS = ("eos", "eos_token", "end_turn", "stop_sequence")


class ChatModel:
    def __init__(self, connection: Connection, price: Price | None) -> None:
        self._connection = connection
        self._price = price

    async def answer(self, request: Request) -> Answer:
        meter = Meter(self._connection, self._price)
        conversation = _Conversation(self._connection, request, meter)
        try:
            return Answer(await conversation.run(), meter.total())
        except ModelError as error:
            error.usage = meter.total()
            error.partial = conversation.latest_text
            raise


class _Conversation:
    def __init__(self, connection: Connection, request: Request, meter: Meter) -> None:
        self._connection = connection
        self._request = request
        self._meter = meter
        self._settings = connection.settings.copy()
        if request.max_tokens is not None:
            self._settings["max_tokens"] = request.max_tokens
        self._tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in request.toolbox.definitions
        ]
        system = [chat.SystemPromptPart(request.system)] if request.system.strip() else []
        opening = chat.ModelRequest([*system, chat.UserPromptPart(request.prompt)])
        self._history: list[chat.ModelMessage] = [opening]
        self.latest_text = ""

    async def run(self) -> str:
        ref, turns = self._connection.ref, self._request.max_turns
        for turn in range(1, turns + 1):
            response = await self._ask()
            self._require_whole(response)
            if not response.tool_calls:
                if not self.latest_text.strip():
                    raise ModelError(
                        f"{ref} gave an empty answer.", "Reword the prompt, or try another model."
                    )
                return self.latest_text
            if turn < turns:
                results = [await self._run_tool(call) for call in response.tool_calls]
                self._history += [response, chat.ModelRequest(results)]
        raise ModelError(
            f"{ref} was still calling tools after {counted(turns, 'turn')}.",
            "Narrow the task, or raise max_turns in agentctl.toml.",
        )

    async def _ask(self) -> chat.ModelResponse:
        attempts = itertools.count(1)
        while True:
            try:
                return await self._stream()
            except UnicodeEncodeError:
                raise ModelError(
                    "The prompt is not valid Unicode.", "Give the step its input as UTF-8."
                ) from None
            except (api.AgentRunError, api.UserError) as error:
                wait = seconds_before_retry(error, next(attempts))
                if wait is None:
                    # Not chained: the original may quote the key.
                    raise explain(error, self._connection) from None
            await asyncio.sleep(wait)

    async def _stream(self) -> chat.ModelResponse:
        async with model_request_stream(
            self._connection.model,
            self._history,
            model_settings=self._settings,
            model_request_parameters=ModelRequestParameters(function_tools=self._tools),
            instrument=False,
        ) as stream:
            if self.latest_text:
                self._request.on_text("\n\n")
            try:
                async for event in stream:
                    if text := _new_text(event):
                        self._request.on_text(text)
            finally:
                response = stream.get()
                self.latest_text = well_formed(response.text or "")
                self._meter.add(response)
        if response.finish_reason is None and not _stated_reason(response):
            raise api.ModelConnectionError(self._connection.ref, "No last event", phase="read")
        return response

    def _require_whole(self, response: chat.ModelResponse) -> None:
        ref = self._connection.ref
        if response.finish_reason == "length":
            written = counted(response.usage.output_tokens, "token")
            raise ModelError(
                f"The answer of {ref} was cut off at its limit, after {written}.",
                "Ask for a shorter answer, or raise max_tokens in agentctl.toml.",
            )
        details = response.provider_details or {}
        if response.finish_reason == "content_filter" or details.get("refusal"):
            why = f": {details['refusal']}" if details.get("refusal") else "."
            raise ModelError(
                f"{ref} refused to answer{why}", "Reword the prompt, or try another model."
            )
        reason = _stated_reason(response) or response.finish_reason
        if response.finish_reason not in ("stop", "tool_call") and reason not in OTHER_STOPS:
            raise ModelError(f"{ref} stopped before it had finished ({reason}).", "Try again.")

    async def _run_tool(self, call: chat.ToolCallPart) -> chat.ToolReturnPart:
        result = await self._request.toolbox.call(call.tool_name, call.args_as_dict())
        return chat.ToolReturnPart(
            tool_name=call.tool_name,
            content=result.text,
            tool_call_id=call.tool_call_id,
            outcome="success" if result.ok else "failed",
        )


def _stated_reason(response: chat.ModelResponse) -> object:
    """Why the answer ended, in the provider's own word."""
    return (response.provider_details or {}).get("finish_reason")


def _new_text(event: chat.ModelResponseStreamEvent) -> str:
    if isinstance(event, chat.PartStartEvent) and isinstance(event.part, chat.TextPart):
        return event.part.content
    if isinstance(event, chat.PartDeltaEvent) and isinstance(event.delta, chat.TextPartDelta):
        return event.delta.content_delta
    return ""
