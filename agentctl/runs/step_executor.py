"""Runs one attempt at a step in this process, as a call to the `AgentCaller`."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from agentctl.calls.call import Call, CallResult, Script, StepInfo
from agentctl.calls.caller import AgentCaller
from agentctl.calls.observer import AgentQuestion, PermissionPrompt
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import BudgetExceeded
from agentctl.core.events import Asked, Event, Reply, StepFinished, StepWaits
from agentctl.core.raw_bytes import escape_bytes
from agentctl.flow import prompts
from agentctl.flow.host import AgentCall, CommandCall, Halted, JudgeRequest, Paused
from agentctl.models.selection import ModelChoice
from agentctl.project.model_selection import ModelAssignments, model_key
from agentctl.project.secrets import Secrets
from agentctl.runs.event_bus import EventBus
from agentctl.runs.human_input import HumanInput
from agentctl.runs.replay import AnyStepRequest, ReplayState, request_text
from agentctl.runtime.policy import Amount

_JUDGE = AgentSpec(
    id="judge",
    name="judge",
    kind="builtin",
    description="",
    prompt=prompts.JUDGE_SYSTEM_PROMPT,
    tools=(),
)


class LocalStepExecutor(msgspec.Struct, kw_only=True):
    """The `StepExecutor` of a local run and of a worker, and the `CallObserver` of its calls."""

    caller: AgentCaller
    models: ModelAssignments
    bus: EventBus
    secrets: Secrets
    replay: ReplayState
    human_input: HumanInput
    outgoing: str | None = None
    """On a worker, the text to send, which has what the journalled one has placeholders for."""
    halt_reason: str | None = None
    """Set by an error that every further call would meet. Nothing is sent while it is set."""
    shortfall: Amount | None = None
    """The needs of the last request that did not fit a budget."""
    worktree_folder: Callable[[str], Awaitable[Path]] | None = None
    """Gives the folder of a worktree, by its key."""

    def model_for(self, request: AnyStepRequest) -> ModelChoice | None:
        return None if isinstance(request, CommandCall) else self._model(request)

    async def execute(self, request: AnyStepRequest, text: str, *, last: bool) -> StepFinished:
        try:
            result = await self._call(request, text, last)
        except BudgetExceeded as error:
            self.shortfall = Amount(*error.needed)
            asked = Asked(request.key, request.label, str(error), kind="budget", rule=error.remedy)
            self.bus.publish(asked)
            self.bus.publish(StepWaits(request.key, True))
            raise self.human_input.pause(asked) from None
        except Paused:
            self.bus.publish(StepWaits(request.key, True))
            raise
        if result.halts:
            reason = result.outcome.error
            self.halt_reason = f"step {request.key} ({request.label}) failed: {reason}"
        return result.event

    async def _call(self, request: AnyStepRequest, text: str, last: bool) -> CallResult:
        step, outgoing = (
            self._step_info(request, text, last),
            self.outgoing or self._relocate(request, text),
        )
        folder = self.caller.environment.worktree
        if not isinstance(request, JudgeRequest) and request.worktree:
            assert self.worktree_folder, "only a Host with worktrees can have opened one"
            folder = await self.worktree_folder(request.worktree)
        if isinstance(request, CommandCall):
            script = Script(
                text=outgoing, step=step, observer=self, folder=folder, timeout=request.timeout
            )
            return await self.caller.run_script(script)
        model, digest = self._model(request), step.digest + step.edit_digest
        call = Call(
            agent=_JUDGE,
            text=escape_bytes(outgoing),
            model=model,
            step=step,
            observer=self,
            folder=folder,
            progress=self.replay.progress_to_continue(request.key, digest, model.delegates),
        )
        if isinstance(request, AgentCall):
            call.agent, call.timeout = request.agent, request.timeout
            call.schema = request.schema
            # A remote agent gets no secret that was meant for an earlier step.
            call.messages = self.replay.conversation(request.after, with_secrets=not model.target)
            call.attachments = request.attachments
        return await self.caller.call(call)

    def _relocate(self, request: AnyStepRequest, text: str) -> str:
        return self.replay.relocate(
            text, quote_in_script if isinstance(request, CommandCall) else str
        )

    def _step_info(self, request: AnyStepRequest, text: str, last: bool) -> StepInfo:
        is_edited, is_command = text != request_text(request), isinstance(request, CommandCall)
        return StepInfo(
            request.label,
            request.key,
            request.purpose
            if isinstance(request, AgentCall)
            else ("command" if is_command else "judge"),
            self.replay.digest(request),
            self.replay.digest_text(text) if is_edited else "",
            request.shown if isinstance(request, CommandCall) and not is_edited else text,
            last,
            request.options if isinstance(request, JudgeRequest) else (),
            session=request.session if isinstance(request, AgentCall) else "",
            after=request.after if isinstance(request, AgentCall) else "",
        )

    def _model(self, request: AgentCall | JudgeRequest) -> ModelChoice:
        if isinstance(request, AgentCall):
            return self.models[model_key(request.agent, request.model)]
        return self.models[request.model or ""]

    # The rest is `CallObserver`.

    def publish(self, event: Event) -> None:
        self.bus.publish(event)

    def text_receiver(self, key: str) -> Callable[[str], None]:
        return self.bus.text_receiver(key)

    def redact(self, text: str) -> str:
        return self.secrets.hide(text)

    async def before_start(self) -> None:
        self.before_request()

    def before_request(self) -> None:
        if self.halt_reason:
            raise Halted(self.halt_reason)

    async def ask(self, request: PermissionPrompt | AgentQuestion) -> Reply:
        return await self.human_input.ask(request)


def quote_in_script(text: str) -> str:
    """The text as it stands between the single quotes that a script has around each value."""
    return text.replace("'", "'\"'\"'")
