"""The tool loop: send a request, run the tools that the model calls, and repeat until it answers.

We do not use `pydantic_ai.Agent`'s loop, so that every tool call reaches the toolbox, even one to
a tool that was not offered, and every request is retried and metered in one place.
"""

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace
from pydantic_ai import messages as chat

from agentctl.core.model import Answer, ModelError, Request, Turn, files_not_taken
from agentctl.core.text import pluralize
from agentctl.models.backends.connection import Connection
from agentctl.models.corrections import (
    CALL_NOW,
    LAST_TURN_NOTE,
    TEXT_CALL,
    Corrector,
    Mistake,
    as_sent_back,
    with_note,
)
from agentctl.models.messages import MessageHistory, dump_response, load_response
from agentctl.models.pricing import Pricing
from agentctl.models.responses import answer_text, is_answer
from agentctl.models.sender import RequestSender
from agentctl.models.token_limits import TokenLimits
from agentctl.models.web_search import searches_in

TURNS_HINT = "Narrow the task, or raise --max-turns."


class ChatModel:
    """A `Model` behind a chat API. Each call runs a tool loop of its own."""

    def __init__(
        self,
        connection: Connection,
        pricing: Pricing | None,
        warn: Callable[[str], None],
        context_window: int | None = None,
    ) -> None:
        self._limits = TokenLimits.of(connection, context_window)
        self._connection = connection
        self._pricing = pricing
        self._warn_once = cache(warn)

    async def answer(self, request: Request) -> Answer:
        if request.toolbox.definitions and not self._connection.supports_tools:
            self._warn_once(
                f"The chat template of {self._connection.ref} has no place for tools, so agents "
                "cannot use theirs and may invent what they would have found. Hand them their "
                "input through Bash steps, or choose a model that calls tools."
            )
        loop = _ToolLoop(self._connection, self._pricing, self._limits, request, self._warn_once)
        try:
            return Answer(await loop.run(), loop.sender.total_usage)
        except ModelError as error:
            error.usage = loop.sender.total_usage
            error.partial = loop.sender.latest_text
            raise


class _ToolLoop:
    """The state of one call: its messages, and the mistakes of its model."""

    def __init__(
        self,
        connection: Connection,
        pricing: Pricing | None,
        limits: TokenLimits,
        request: Request,
        warn: Callable[[str], None],
    ) -> None:
        self._connection = connection
        self._history = MessageHistory(request, connection)
        if self._history.lacks_files:
            warn(files_not_taken(connection.ref))
        self.sender = RequestSender(connection, pricing, limits, request, self._history, warn)
        # Recorded compactions are the sender's. They do not count as turns.
        self._request = replace(request, turns=[t for t in request.turns if not t.compaction])
        self._corrector = Corrector(connection.ref, request)

    async def run(self) -> str:
        request = self._request
        before_pause = ""
        stop_hooks = request.hooks if request.hooks and "Stop" in request.hooks.events else None
        for turn in range(request.max_turns):
            is_new, is_last = turn >= len(request.turns), turn + 1 == request.max_turns
            response = await self._new_turn() if is_new else self._stored_turn(turn)
            if self.sender.settings.get("tool_choice") == "required":
                del self.sender.settings["tool_choice"]
            mistake = self._corrector.review(response)
            text = before_pause + answer_text(response)
            before_pause = ""
            if is_answer(response) and not mistake and stop_hooks is None:
                return text
            if is_new:
                request.on_turn(Turn(dump_response(response), self.sender.usage(response)))
            if mistake:
                if is_last:
                    raise mistake.error(self._connection.ref)
                self._correct(response, mistake, turn)
            elif is_answer(response):
                feedback = await stop_hooks.on_stop(text) if stop_hooks else None
                if feedback is None:
                    return text
                if is_last:
                    turns = pluralize(request.max_turns, "turn")
                    raise ModelError(f"A Stop hook still objected after {turns}.", TURNS_HINT)
                self._reply_to(response, feedback)
            elif not is_last:
                before_pause = "" if response.tool_calls else text
                await self._run_tools(response, turn)
        raise self._out_of_turns()

    def _stored_turn(self, turn: int) -> chat.ModelResponse:
        """A response that was recorded before a resume, and so is not requested again."""
        return load_response(self._request.turns[turn].reply)

    async def _new_turn(self) -> chat.ModelResponse:
        response = await self.sender.next_response()
        for arguments, result in searches_in(response):
            self._request.supervisor.tool_ran("WebSearch", arguments, result)
        if self.sender.settings.get("tool_choice") == "none" and not response.tool_calls:
            # Not recorded, so that a resume with more turns goes on with the work.
            raise self._out_of_turns()
        self.sender.check_complete(response)
        return response

    def _correct(self, response: chat.ModelResponse, mistake: Mistake, turn: int) -> None:
        correction = mistake.correction
        can_run_call = turn + 2 < self._request.max_turns  # The last turn's calls are not run.
        if mistake is TEXT_CALL and self._connection.can_require_call and can_run_call:
            self.sender.settings["tool_choice"] = "required"
            correction = CALL_NOW
        self._reply_to(as_sent_back(response), correction)

    def _reply_to(self, response: chat.ModelResponse, prompt: str) -> None:
        self._history.add(response, [])
        self._history.add_prompt(prompt)

    async def _run_tools(self, response: chat.ModelResponse, turn: int) -> None:
        """Run the response's tool calls, and add it to the history with their results."""
        request, calls = self._request, response.tool_calls
        results = [await request.toolbox.call(c.tool_name, c.args_as_dict()) for c in calls]
        results = self._corrector.review_results(calls, results)
        if turn >= len(request.turns):  # A resume gets a new try, as the cause may be gone.
            self._corrector.check_progress(calls)
        if results and turn + 2 == request.max_turns:
            # The tools stay defined, as providers require of a history that has calls.
            self.sender.settings["tool_choice"] = "none"
            results = with_note(results, LAST_TURN_NOTE)
        self._history.add(response, results)

    def _out_of_turns(self) -> ModelError:
        ref, turns = self._connection.ref, pluralize(self._request.max_turns, "turn")
        return ModelError(f"{ref} had not finished after {turns}.", TURNS_HINT)
