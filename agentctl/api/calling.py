"""Delivers an `Agent` call: the same actor, gate and tools as a flow's step, but no replay."""

import asyncio
import itertools
import os
import time
from collections.abc import Mapping, Sequence
from contextlib import aclosing, closing, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agentctl.api.background import background
from agentctl.catalog.workspace import Workspace
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import CallFailed, CallTimedOut
from agentctl.core.events import Outcome
from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import Toolbox, Turn
from agentctl.core.settings import Limits, Settings
from agentctl.core.supervision import Leave
from agentctl.models.choice import ModelChoice, choose_model
from agentctl.models.pool import ModelPool, fetch_model
from agentctl.models.unsupervised import NoSupervisor
from agentctl.runs.limits import RunLimits
from agentctl.runs.lone_calls import record_call
from agentctl.runs.project import Project
from agentctl.runtime.actors import ModelActor, Prompt, Surroundings
from agentctl.runtime.deadline import Deadline
from agentctl.runtime.gate import StepGate, Traffic
from agentctl.runtime.handling import Done
from agentctl.runtime.ids import AgentId
from agentctl.runtime.mailbox import Kind, current_delivery
from agentctl.runtime.member import Member
from agentctl.runtime.policy import Policy
from agentctl.runtime.runtime import Runtime
from agentctl.runtime.workflow import current_workflow, logger
from agentctl.tools.rules import Rules, parse_rules
from agentctl.tools.workbench import StepToolbox, Workbench

if TYPE_CHECKING:
    from agentctl.api.agent import Agent

_numbers = itertools.count(1)


@dataclass(frozen=True)
class FromCatalog:
    spec: AgentSpec
    workspace: Workspace
    limits: Limits
    allow: list[str]

    @classmethod
    def find(cls, name: str, allow: Sequence[str]) -> "FromCatalog":
        with closing(Project(Workspace.find(Path()), os.environ)) as project:
            spec = project.resolve(name).agent
            limits = RunLimits(Limits(), project).of_agent(spec)
            return cls(spec, project.workspace, limits, parse_rules(allow))


class _Engine:
    """One for the process, on the background loop."""

    def __init__(self) -> None:
        self.runtime = Runtime()
        self.runtime.start()
        self.traffic = Traffic()
        self.refusals: dict[str, Outcome] = {}
        """By model, the last failure that every call would have met."""
        self._pools: dict[bytes, ModelPool] = {}
        background().closers.append(self._close)

    def models(self, settings: Settings, env: Mapping[str, str]) -> ModelPool:
        """Connections, and an embedded model, are kept for as long as their settings hold."""
        relevant = {
            k: v
            for k, v in env.items()
            if k.endswith(("_KEY", "_URL")) or k.startswith("AGENTCTL_")
        }
        key = msgspec.json.encode((settings.prices, ascii(sorted(relevant.items()))))
        if key not in self._pools:
            self._pools[key] = ModelPool(settings, env)
        return self._pools[key]

    async def _close(self) -> None:
        await self.runtime.close()
        for pool in self._pools.values():
            await pool.aclose()


@cache
def _engine(_process: int) -> _Engine:
    return _Engine()


class _Unattended(NoSupervisor):
    """Grants what the rules cover, and remembers the turns for another attempt."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.turns: Sequence[Turn] = ()
        self.used_tools = False

    async def permit(self, leave: Leave) -> bool:
        granted = self._rules.covers(leave)
        if not granted:
            logger.warning(
                "Refused %s for %s; grant it with allow=[%r]", leave.tool, leave.subject, leave.rule
            )
        return granted

    def keep_turn(self, turn: Turn) -> None:
        self.used_tools = True

    def keeping(self, toolbox: StepToolbox) -> Toolbox:
        return toolbox


async def call_agent(
    agent: "Agent",
    source: FromCatalog | None,
    prompt: str,
    max_tokens: int | None,
    folder: Path,
    env: Mapping[str, str],
) -> str:
    project = Project(source.workspace if source else Workspace.find(folder), env)
    spec = msgspec.structs.replace(
        source.spec if source else _PLAIN, prompt=agent.system_prompt or ""
    )
    limits = RunLimits(Limits(max_tokens=max_tokens), project)
    choice = choose_model(
        forced=agent.provider,
        requested=spec.model,
        settings=project.settings,
        env=project.model_env,
    )
    for note in choice.notes:
        _say_once(note)
    policies = [agent.policy]
    for workflow in dict.fromkeys((agent.workflow, current_workflow())):
        workflow.policy = workflow.policy or Policy(limits.of_run)
        policies.append(workflow.policy)
    for policy in (*policies, *(payer.policy for payer in _payers(agent))):
        limits.check_budget(policy, [choice.ref])
    if choice.embedded:
        await asyncio.to_thread(fetch_model, choice.ref, lambda label, *_: _say_once(label))

    began = time.monotonic()
    async with agent.policy.slots or nullcontext():
        done = await _deliver(
            agent, spec, project, prompt, choice, limits.of_step(spec), policies, source
        )
    if source:
        seconds = time.monotonic() - began
        await asyncio.to_thread(record_call, project, spec, prompt, choice.ref, done, seconds)
    if done.outcome.status == "passed":
        return done.outcome.output
    message = f"The call to {agent.name} failed: {done.outcome.error}"
    raise CallTimedOut(message) if done.timed_out else CallFailed(message)


async def _deliver(
    agent: "Agent",
    spec: AgentSpec,
    project: Project,
    prompt: str,
    choice: ModelChoice,
    limits: Limits,
    policies: list[Policy],
    source: FromCatalog | None,
) -> Done:
    engine, settings = _engine(os.getpid()), project.settings
    granted = [*parse_rules(settings.allow), *(source.allow if source else ())]
    rules, folders, root = (
        Rules(granted),
        list(map(Path, settings.add_dirs)),
        project.workspace.root,
    )
    workbench = Workbench(root, folders, project.env, rules, settings.mcp_servers, _say_once)
    models = engine.models(settings, project.model_env)
    around = Surroundings(root, folders, project.env, models, workbench, granted.copy)
    recipient = AgentId(f"call-{next(_numbers)}", agent.agent_id)
    kind = Kind(partial(ModelActor, spec, around), agent, governs_itself=True)
    engine.runtime.register_kind(recipient.type, kind)
    keeper, earlier_refusal = _Unattended(rules), engine.refusals.get(choice.ref)

    def check() -> None:
        """A refusal stops the calls that were under way then. A later one may find it mended."""
        if (refusal := engine.refusals.get(choice.ref)) and refusal is not earlier_refusal:
            raise CallFailed(f"The call to {agent.name} failed: {refusal.error}")

    try:
        async with aclosing(workbench):
            for attempt in itertools.count(1):
                deadline = Deadline(agent.policy.timeout or limits.seconds, agent.wait)
                message = Prompt(
                    text=prompt,
                    shown=prompt,
                    model=choice,
                    with_tools=choice.offers_tools,
                    max_turns=limits.max_turns or MAX_TURNS,
                    max_tokens=limits.max_tokens,
                    on_text=lambda _: None,
                    gate=StepGate(
                        engine.traffic,
                        policies,
                        choice.ref,
                        deadline,
                        check=check,
                        payers=_payers(agent),
                    ),
                    keeper=keeper,
                    deadline=deadline,
                )
                done: Done = await engine.runtime.call(message, recipient)
                if done.halts:
                    engine.refusals[choice.ref] = done.outcome
                # With no journal to go on from, another attempt would repeat the tools' effects.
                if (
                    not done.timed_out
                    or keeper.used_tools
                    or attempt >= (agent.policy.attempts or 1)
                ):
                    break
            return done
    finally:
        engine.runtime.forget(recipient, with_its_type=True)


def _payers(agent: Member) -> list[Member]:
    """A call made by an actor's handler is that actor's spending too."""
    handler = current_delivery.get()
    return list(dict.fromkeys([agent, *([handler.box.kind.member] if handler else [])]))


_PLAIN = AgentSpec(id="agent", name="agent", kind="builtin", description="", prompt="", tools=())


@cache
def _say_once(text: str) -> None:
    logger.warning("%s", text)
