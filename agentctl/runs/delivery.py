"""Delivers one attempt at a step through the runtime, and journals how it went."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import BudgetExceeded
from agentctl.core.events import (
    Asked,
    Callee,
    Charged,
    Purpose,
    StepFinished,
    StepStarted,
    StepWaits,
)
from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import Usage
from agentctl.flow import prompts
from agentctl.flow.host import AgentCall, Command, Halted, Paused, Question
from agentctl.models.choice import ModelChoice
from agentctl.runs.choices import Choices, requested_for
from agentctl.runs.crew import JUDGE, Crew
from agentctl.runs.desk import Desk
from agentctl.runs.limits import RunLimits
from agentctl.runs.past import Past, Request
from agentctl.runs.progress import Progress
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Stream
from agentctl.runs.supervisor import StepSupervisor
from agentctl.runtime.actors import Prompt, Script
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.gate import StepGate
from agentctl.runtime.handling import Done
from agentctl.runtime.ids import AgentId
from agentctl.runtime.member import Member
from agentctl.runtime.policy import Amount


def text_of(request: Request) -> str:
    return request.script if isinstance(request, Command) else request.prompt


@dataclass(kw_only=True)
class Courier:
    crew: Crew
    choices: Choices
    limits: RunLimits
    stream: Stream
    secrets: Secrets
    past: Past
    desk: Desk
    halt: str | None = None
    """Set by an error that every further call would meet; nothing is sent while it stands."""
    outgoing: Callable[[str], str] = str
    """Makes of a prompt or script, as it is journalled, what is really sent."""
    shortfall: Amount | None = None
    """What the request needed that last found no room in a budget."""

    def model_for(self, request: Request) -> ModelChoice | None:
        return None if isinstance(request, Command) else self._choice(request)

    def _choice(self, request: AgentCall | Question) -> ModelChoice:
        agent = _agent_of(request)
        return self.choices[requested_for(agent, request.model) if agent else request.model or ""]

    async def deliver(self, request: Request, text: str, *, last: bool) -> StepFinished:
        """`last` says that no retry follows a failure."""
        model = self.model_for(request)
        agent_type, member = self.crew.enlist(
            _agent_of(request) or JUDGE if model else None, model.ref if model else None
        )
        async with self.crew.slot(member):
            self._refuse_if_halted()
            started = self._start(request, text)
            began = time.monotonic()
            recipient = AgentId(agent_type, request.key)
            done = await self._send(request, self.outgoing(text), recipient, member)
            finished = self._finish(request, started, done, time.monotonic() - began)
            finished.final = last and not done.halts
            self.stream.publish(finished)
            if done.halts:
                self.halt = f"step {request.key} ({request.label}) failed: {done.outcome.error}"
            return finished

    def _refuse_if_halted(self) -> None:
        if self.halt:
            raise Halted(self.halt)

    def _start(self, request: Request, text: str) -> StepStarted:
        model, agent = self.model_for(request), _agent_of(request)
        is_as_written = text == text_of(request)
        digest = self.past.digest(request) + ("" if is_as_written else self.past.digest_of(text))
        earlier = self.past.progress.of(request.key)
        started = StepStarted(
            request.key,
            _purpose_of(request),
            request.label,
            request.shown if isinstance(request, Command) and is_as_written else text,
            model.ref if model else None,
            agent.id if agent else None,
            digest,
            continues=earlier.can_continue(digest, bool(model and model.delegates)),
            delegated=bool(model and model.delegates),
        )
        self.stream.publish(started)
        return started

    def _finish(
        self, request: Request, started: StepStarted, done: Done, seconds: float
    ) -> StepFinished:
        finished = StepFinished(
            request.key,
            started.purpose,
            request.label,
            self.past.digest(request),
            done.outcome,
            seconds=round(seconds, 3),
            usage=done.usage,
            model=started.model,
            restart=done.restart,
        )
        if agent := _agent_of(request):
            finished.agent = Callee(agent.id, agent.kind, agent.version)
        elif isinstance(request, Question) and done.outcome.status == "passed":
            trusted = self._choice(request).offers_tools
            finished.judgement = prompts.read_judgement(
                done.outcome.output, request.options, trusted=trusted
            )
        return finished

    async def _send(self, request: Request, text: str, recipient: AgentId, member: Member) -> Done:
        def on_wait(waiting: bool) -> None:
            member.wait(waiting)
            self.stream.publish(StepWaits(request.key, waiting))

        own_timeout = None if isinstance(request, Question) else request.timeout
        seconds = (
            own_timeout or member.policy.timeout or self.limits.of_step(_agent_of(request)).seconds
        )
        progress, deadline = self.past.progress.of(request.key), Deadline(seconds, on_wait)
        before = list(progress.unbilled)
        message = (
            Script(
                text, self.secrets.hide(request.shown), self.stream.text_of(request.key), deadline
            )
            if isinstance(request, Command)
            else self._prompt(request, text, member, progress, deadline)
        )
        try:
            done: Done = await self.crew.runtime.call(message, recipient)
        except BudgetExceeded as over:
            self.shortfall = Amount(*over.needed)
            asked = Asked(request.key, request.label, str(over), kind="budget", rule=over.remedy)
            self.stream.publish(asked)
            self.stream.publish(StepWaits(request.key, True))
            raise self.desk.pause(asked) from None
        except Paused:
            self.stream.publish(StepWaits(request.key, True))
            raise
        finally:
            self.crew.runtime.forget(recipient)
        return replace(done, usage=Usage.total([*before, done.usage])) if done.usage else done

    def _prompt(
        self,
        request: AgentCall | Question,
        text: str,
        member: Member,
        progress: Progress,
        deadline: Deadline,
    ) -> Prompt:
        key, model, agent = request.key, self._choice(request), _agent_of(request)
        limits = self.limits.of_step(agent)
        return Prompt(
            text=text,
            shown=self.secrets.hide(text),
            deadline=deadline,
            model=model,
            with_tools=_purpose_of(request) == "agent" and model.offers_tools,
            max_turns=limits.max_turns or MAX_TURNS,
            max_tokens=limits.max_tokens,
            on_text=self.stream.text_of(key),
            gate=StepGate(
                self.crew.traffic,
                [member.policy, self.crew.policy],
                model.ref,
                deadline,
                lambda amount: self.stream.publish(
                    Charged(key, agent.id if agent else None, *amount)
                ),
                self._refuse_if_halted,
                [member],
            ),
            keeper=StepSupervisor(
                key,
                request.label,
                progress,
                stream=self.stream,
                secrets=self.secrets,
                desk=self.desk,
                deadline=deadline,
            ),
        )


def _agent_of(request: Request) -> AgentSpec | None:
    return request.agent if isinstance(request, AgentCall) else None


def _purpose_of(request: Request) -> Purpose:
    if isinstance(request, AgentCall):
        return request.purpose
    return "command" if isinstance(request, Command) else "judge"
