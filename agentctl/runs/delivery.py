"""Delivers one attempt at a step through the runtime, and journals how it went."""

import asyncio
import json
import time
from collections.abc import Mapping
from functools import partial
from typing import Any

from agentctl.core.agent import AgentSpec
from agentctl.core.events import Callee, Outcome, Purpose, StepFinished, StepStarted, ToolCalled
from agentctl.core.model import ToolResult, Usage
from agentctl.flow import prompts
from agentctl.flow.host import AgentCall, Command, Halted, Question
from agentctl.models.choice import ModelChoice
from agentctl.runs.choices import Choices
from agentctl.runs.past import Request
from agentctl.runs.stream import Stream
from agentctl.runtime.actors import Done, ModelActor, ShellActor, Surroundings, Task
from agentctl.runtime.runtime import AgentId, Runtime

_SHELL = "Bash"
_JUDGE = AgentSpec(
    id="judge", name="judge", kind="builtin", description="", prompt=prompts.JUDGE, tools=()
)


def purpose_of(request: Request) -> Purpose:
    if isinstance(request, AgentCall):
        return request.purpose
    return "command" if isinstance(request, Command) else "judge"


def text_of(request: Request) -> str:
    return request.script if isinstance(request, Command) else request.prompt


class Courier:
    def __init__(
        self, runtime: Runtime, around: Surroundings, choices: Choices, stream: Stream
    ) -> None:
        self._runtime = runtime
        self._around = around
        self._choices = choices
        self._stream = stream
        self.halt: str | None = None
        """Set by an error that every further call would meet; nothing is sent while it stands."""
        runtime.register_agent_type(_SHELL, partial(ShellActor, around))

    def model_for(self, request: Request) -> ModelChoice | None:
        return None if isinstance(request, Command) else self._choices[request.model or ""]

    async def deliver(
        self, request: Request, text: str, digest: str, *, last: bool
    ) -> StepFinished:
        """`last` says that no retry follows a failure."""
        model = self.model_for(request)
        ref = model.ref if model else None
        purpose = purpose_of(request)
        shown = request.shown if isinstance(request, Command) and text == request.script else text
        async with self._runtime.slot():
            if self.halt:
                raise Halted(self.halt)
            self._stream.publish(StepStarted(request.key, purpose, request.label, shown, ref))
            started = time.monotonic()
            done = await self._send(request, text, model)
            finished = StepFinished(
                request.key,
                purpose,
                request.label,
                digest,
                done.outcome,
                seconds=round(time.monotonic() - started, 3),
                usage=done.usage,
                model=ref,
                final=last and not done.halts,
            )
            if isinstance(request, AgentCall):
                finished.agent = Callee(request.agent.id, request.agent.kind, request.agent.version)
            elif isinstance(request, Question) and model and done.outcome.status == "passed":
                finished.judgement = prompts.read_judgement(
                    done.outcome.output, request.options, trusted=model.offers_tools
                )
            self._stream.publish(finished)
            if done.halts:
                self.halt = f"step {request.key} ({request.label}) failed: {done.outcome.error}"
            return finished

    async def _send(self, request: Request, text: str, model: ModelChoice | None) -> Done:
        task = Task(
            text,
            self._stream.text_of(request.key),
            partial(self._tool_called, request.key),
            model.ref if model else "",
            with_tools=purpose_of(request) == "agent" and bool(model and model.offers_tools),
        )
        recipient = AgentId(self._type_for(request), request.key)
        seconds = None if isinstance(request, Question) else request.timeout
        try:
            async with asyncio.timeout(seconds):
                done: Done = await self._runtime.send_message(task, recipient)
        except TimeoutError:
            outcome = Outcome("failed", error=f"it did not end within its timeout of {seconds:g}s")
            return Done(outcome, Usage() if model else None)
        finally:
            self._runtime.retire(recipient)
        return done

    def _type_for(self, request: Request) -> str:
        if isinstance(request, Command):
            return _SHELL
        agent = request.agent if isinstance(request, AgentCall) else _JUDGE
        # A flow and its sub-flow may each have their own agent of one name.
        name = f"{agent.id}@{agent.version}"
        if not self._runtime.has_agent_type(name):
            self._runtime.register_agent_type(name, partial(ModelActor, agent, self._around))
        return name

    def _tool_called(
        self, key: str, tool: str, arguments: Mapping[str, Any], result: ToolResult
    ) -> None:
        # A model may write half of a surrogate pair, which no encoder takes.
        text = json.dumps([tool, arguments], ensure_ascii=False).encode(errors="replace")
        tool, given = json.loads(text)
        self._stream.publish(ToolCalled(key, tool, given, result.ok, result.text))
