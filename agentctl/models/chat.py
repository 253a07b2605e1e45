"""The tool loop: ask, run the tools that the model calls, and ask again until it answers.

The loop is ours and not `pydantic_ai.Agent`'s, so that every call reaches the toolbox, even one
to a tool that is not on offer, and every request passes one place that retries and meters it.
"""

import itertools
from collections.abc import Callable
from contextlib import aclosing
from functools import cache

from pydantic_ai import messages as chat

from agentctl.core.model import Answer, ModelError, Request, Turn, Usage
from agentctl.core.supervision import Ticket
from agentctl.core.text import counted, well_formed
from agentctl.models.attempt import Attempt
from agentctl.models.backends.connection import Connection
from agentctl.models.failures import explain
from agentctl.models.history import History, is_measured, restored, stored
from agentctl.models.meter import Meter
from agentctl.models.prices import Tariff
from agentctl.models.retry import (
    is_overload,
    seconds_asked_for,
    seconds_before_retry,
    was_turned_away,
)
from agentctl.models.stops import is_paused, require_whole

# The cap on one answer when a budget needs one and the user gave none.
BUDGETED_MAX_TOKENS = 8192


class ChatModel:
    def __init__(
        self, connection: Connection, tariff: Tariff | None, warn: Callable[[str], None]
    ) -> None:
        self._connection = connection
        self._tariff = tariff
        self._warn_once = cache(warn)

    async def answer(self, request: Request) -> Answer:
        if request.toolbox.definitions and not self._connection.sees_tools:
            self._warn_once(
                f"The chat template of {self._connection.ref} has no place for tools, so agents "
                "cannot use theirs and may invent what they would have found. Hand them their "
                "input through Bash steps, or choose a model that calls tools."
            )
        conversation = _Conversation(self._connection, self._tariff, request)
        try:
            return Answer(await conversation.run(), conversation.meter.total)
        except ModelError as error:
            error.usage = conversation.meter.total
            error.partial = conversation.latest_text
            raise


class _Conversation:
    def __init__(self, connection: Connection, tariff: Tariff | None, request: Request) -> None:
        self._connection = connection
        self._tariff = tariff
        self._request = request
        self._history = History(request)
        self._settings = connection.settings.copy()
        if self._history.tools:
            self._settings.update(connection.tool_loop_settings)
        if request.max_tokens is not None:
            self._settings["max_tokens"] = request.max_tokens
        elif request.gate.has_budget:
            self._settings.setdefault("max_tokens", BUDGETED_MAX_TOKENS)
        self._cap = self._settings.get("max_tokens")
        self._has_written = False
        self.meter = Meter()
        self.latest_text = ""

    async def run(self) -> str:
        request, ref = self._request, self._connection.ref
        before_pause = ""
        for turn in range(request.max_turns):
            if turn < len(request.turns):
                response = restored(request.turns[turn].reply)
            else:
                response = await self._ask()
                require_whole(response, ref, self._cap, turn)
                if not (response.tool_calls or is_paused(response)):
                    return before_pause + self.latest_text
                request.on_turn(Turn(stored(response), self._usage(response)))
            before_pause = "" if response.tool_calls else before_pause + (response.text or "")
            if turn + 1 < request.max_turns:
                results = [await self._run_tool(call) for call in response.tool_calls]
                self._history.add(response, results)
        raise ModelError(
            f"{ref} was still calling tools after {counted(request.max_turns, 'turn')}.",
            "Narrow the task, or raise --max-turns.",
        )

    async def _ask(self) -> chat.ModelResponse:
        attempts = itertools.count(1)
        while True:
            async with self._request.gate.admit(self._worst_case()) as ticket:
                attempt = await self._send(ticket)
                if attempt.error is None:
                    return attempt.response
                wait = seconds_before_retry(
                    attempt.error, next(attempts), self._request.gate.attempts
                )
                if is_overload(attempt.error):
                    ticket.overloaded(wait or seconds_asked_for(attempt.error))
            if wait is None:
                raise explain(attempt.error, self._connection, self._history.turns)
            await self._request.gate.back_off(wait)

    async def _send(self, ticket: Ticket) -> Attempt:
        attempt = Attempt(self._connection, self._history, self._settings)
        gap = "\n\n" if self._has_written else ""
        async with aclosing(attempt.pieces()) as pieces:
            async for piece in pieces:
                self._request.on_text(gap + piece)
                gap, self._has_written = "", True
        if attempt.error and was_turned_away(attempt.error):
            ticket.settle(Usage(cost=0.0 if self._tariff else None))
            return attempt
        self.latest_text = attempt.response.text or ""
        usage = self._usage(attempt.response)
        self.meter.add(usage)
        # A stream that broke off was paid for further than its counts say.
        if attempt.error is None and is_measured(attempt.response):
            ticket.settle(usage)
        return attempt

    def _worst_case(self) -> Usage:
        tokens = self._history.most_tokens, self._cap or 0
        return Usage(*tokens, self._tariff.most(*tokens) if self._tariff else None)

    def _usage(self, response: chat.ModelResponse) -> Usage:
        if not is_measured(response):
            return Usage(cost=0.0 if self._worst_case().cost == 0 else None)
        cost = self._tariff.cost(response) if self._tariff else None
        return Usage(response.usage.input_tokens, response.usage.output_tokens, cost)

    async def _run_tool(self, call: chat.ToolCallPart) -> chat.ToolReturnPart:
        result = await self._request.toolbox.call(call.tool_name, call.args_as_dict())
        return chat.ToolReturnPart(
            tool_name=call.tool_name,
            content=well_formed(result.text),
            tool_call_id=call.tool_call_id,
            outcome="success" if result.ok else "failed",
        )
