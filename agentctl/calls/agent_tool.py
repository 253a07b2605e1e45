"""The Agent tool: runs another agent as a child step of the call that uses it.

The child's events are journalled under a key of its own. The tool announces no intent, so after
a crash it is run again, and continues the child from its stored turns.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from msgspec import Meta

from agentctl.calls.call import Call, CallResult, Parent, StepInfo
from agentctl.calls.progress import StepProgress
from agentctl.calls.recorder import StepRecorder
from agentctl.calls.subagents import Subagents
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import InvalidInput, Suspended
from agentctl.core.events import AgentChosen, Notice, Outcome, StepWaits
from agentctl.core.model import ModelError, ToolResult
from agentctl.core.subagents import (
    AGENT_TOOL,
    DEFAULT_SUBAGENT,
    MAX_LEVELS,
    SubagentList,
    child_key,
    names_in,
    subagent_name,
)
from agentctl.core.text import replace_surrogates
from agentctl.permissions.grants import Grant, grant_for
from agentctl.permissions.guards import denies_name
from agentctl.tools.context import ToolContext
from agentctl.tools.tool import Arguments, Tool, ToolError


class AgentArguments(Arguments, kw_only=True):
    subagent_type: Annotated[str, Meta(description="The agent's name.")] = DEFAULT_SUBAGENT
    description: Annotated[str, Meta(description="The task in 3 to 5 words.")] = ""
    prompt: Annotated[str, Meta(description="The whole task, and what to report back.")]


class Delegator(msgspec.Struct, frozen=True, kw_only=True):
    """Starts and continues the children of one call."""

    parent: Parent
    recorder: StepRecorder
    subagents: Subagents
    check: Callable[[Call], None]
    """Raises `InvalidInput` for a child that must not start."""
    run: Callable[[Call], Awaitable[CallResult]]

    def tool(self, agent: AgentSpec, listed: SubagentList) -> Tool | None:
        """None if `agent` lacks the tool, or is at the lowest level."""
        grant = grant_for(agent, AGENT_TOOL)
        if grant is None or len(self.parent.call.callers) + 1 >= MAX_LEVELS:
            return None
        return Tool(AGENT_TOOL, self._describe(grant, listed), AgentArguments, self._delegate)

    def _describe(self, grant: Grant, listed: SubagentList) -> str:
        lines = [
            "Hand a task to another agent, and wait for its answer. It has tools of its own, and "
            "sees nothing of this conversation. Agents:"
        ]
        for name in names_in(grant.only) if grant.only else listed.descriptions:
            if self._may_call(name, grant):
                lines.append(f"- {name}: {listed.descriptions.get(name, '')}".removesuffix(": "))
        if listed.unlisted and not grant.only:
            lines.append(
                f"There are {listed.unlisted:,} more. To find one, give a few keywords as "
                "subagent_type: the nearest are listed, and none is run."
            )
        return "\n".join(lines) + "\n" * bool(grant.only)

    def _may_call(self, name: str, grant: Grant) -> bool:
        only, never = ({*map(str.casefold, names_in(scopes or ()))} for scopes in grant)
        is_denied = name.casefold() in never or denies_name(self.recorder.guards, AGENT_TOOL, name)
        return not is_denied and (grant.only is None or name.casefold() in only)

    async def _delegate(self, arguments: AgentArguments, context: ToolContext) -> ToolResult:
        call = self.parent.call
        key, stored = child_key(call.step.key, self.recorder.tool_calls), call.progress.child
        if not (stored and stored.chosen and stored.chosen.key == key):
            child = await self._start(key, arguments, context.grant)
        elif stored.finished:
            return _as_tool_result(stored.finished.label, stored.finished.outcome)
        else:
            try:
                child = await self._prepare(key, stored.chosen.agent, arguments.prompt, stored)
            except InvalidInput as error:
                # As a tool's error, this would throw away the work that the child has done.
                message = f"{stored.chosen.agent.name} cannot continue: {error.message}"
                raise ModelError(message, error.hint, halts=True) from None
        result = await self._run_child(child)
        if result.halts:
            raise ModelError(f"{child.step.label} failed: {result.outcome.error}", halts=True)
        return _as_tool_result(child.step.label, result.outcome)

    async def _start(self, key: str, arguments: AgentArguments, grant: Grant) -> Call:
        if not arguments.prompt.strip():
            raise ToolError(f"Bad arguments for {AGENT_TOOL}: `prompt` is empty.")
        try:
            agent = await self.subagents.find(arguments.subagent_type or DEFAULT_SUBAGENT)
        except InvalidInput as error:
            raise ToolError(str(error)) from None
        name, observer = subagent_name(agent), self.parent.call.observer
        if not self._may_call(name, grant):
            allowed = f" It may call: {', '.join(names_in(grant.only))}." if grant.only else ""
            raise ToolError(f"Refused: this agent may not call {name}.{allowed}")
        try:
            child = await self._prepare(key, agent, arguments.prompt, StepProgress())
        except InvalidInput as error:
            # Only the user can mend this.
            observer.publish(Notice(text := f"{name} cannot be called: {error}", warning=True))
            raise ToolError(text) from None
        callers = tuple(caller.call.agent.id for caller in child.callers)
        observer.publish(AgentChosen(key, agent, 1.0, callers=callers))
        return child

    async def _prepare(self, key: str, agent: AgentSpec, prompt: str, stored: StepProgress) -> Call:
        call = self.parent.call
        inherits = (agent.model or "inherit").strip().lower() == "inherit"
        model = call.model if inherits else await self.subagents.model_for(agent)
        can_continue = stored.can_continue("", model.delegates)
        child = Call(
            agent=agent,
            text=replace_surrogates(prompt),
            model=model,
            step=StepInfo(subagent_name(agent), key),
            observer=call.observer,
            folder=call.folder,
            progress=stored if can_continue else StepProgress(unbilled=stored.unbilled),
            limits=await self.subagents.limits_for(agent),
            payer=call.payer,
            parent=self.parent,
            guards=self.recorder.guards,
        )
        self.check(child)
        return child

    async def _run_child(self, child: Call) -> CallResult:
        try:
            return await self.run(child)
        except Suspended:
            child.observer.publish(StepWaits(child.step.key, True))
            raise
        except asyncio.CancelledError:
            if any(caller.deadline.expired for caller in child.callers):
                # Not final, so that a retry of the step continues inside this child.
                outcome = Outcome("failed", error="its caller ran out of time")
                child.observer.publish(child.result(outcome, halts=True).event)
            raise


def _as_tool_result(name: str, outcome: Outcome) -> ToolResult:
    if outcome.status == "passed":
        return ToolResult(outcome.output)
    partial = f"\nIt had written:\n{outcome.output}" if outcome.output else ""
    return ToolResult(f"{name} failed: {outcome.error}{partial}", ok=False)
