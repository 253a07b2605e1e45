"""Prepares a run before its first step, and finishes it after its last.

The command line, `run_flow` and Temporal's client all go through `prepare_run` and `finish_run`.
What they do differently is in their `LaunchHooks` and their `promote` function.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Protocol

import msgspec

from agentctl.calls.environment import CallEnvironment
from agentctl.calls.limits import RunLimits
from agentctl.catalog.agent_file import privileged_fields
from agentctl.changes.worktrees import require_repository
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.diagnostics import Diagnostic
from agentctl.flow.plan import CallAgent, Plan
from agentctl.flow.source import FlowSource
from agentctl.flow.templates import FlowParameter
from agentctl.library.agent_files import StoredAgent
from agentctl.library.cleanup import CleanupResult, clean_after_run
from agentctl.library.promotion import promote_agent
from agentctl.library.temp_agents import parse_promote_option, temp_agents_of_run
from agentctl.models.refs import is_claude_code, is_embedded
from agentctl.permissions.rules import parse_allow_rules
from agentctl.project.context import ContextOptions, load_context
from agentctl.project.hooks import check_subagents
from agentctl.project.model_selection import (
    ModelAssignments,
    agents_using_local_tools,
    check_model_name,
    choose_models,
)
from agentctl.project.parameters import PreparedFlow, prepare_flow
from agentctl.project.project import Project
from agentctl.project.subagents import named_subagents
from agentctl.runs.lookup import run_to_reuse
from agentctl.runs.options import RunOptions, resolve_dirs
from agentctl.runs.run import Run


class RunRequest(msgspec.Struct, frozen=True):
    """A flow to run, and how."""

    source: FlowSource | Plan
    """A flow's text, or a Plan that needs no compiling."""
    parameters: Mapping[str, str]
    options: RunOptions
    reuse: str | None = None
    """A run's id, or empty for this flow's latest run."""
    create_missing: bool = False
    dry_run: bool = False
    on_workers: bool = False
    """On Temporal, the workers choose the models and hold the secrets."""
    context: ContextOptions = msgspec.field(default_factory=ContextOptions)
    offer_trust: Callable[[Project, Iterable[AgentSpec]], None] | None = None
    """Asks a person about the hooks and servers that these agents would start."""


class LaunchHooks(Protocol):
    """The parts of preparing a run that depend on who starts it."""

    ask_parameter: Callable[[FlowParameter], str] | None

    def show_warnings(self, warnings: list[Diagnostic]) -> None: ...

    def before_changes(self, project: Project, plan: Plan) -> None:
        """The last chance to refuse, before anything is written, downloaded or paid for."""

    def create_missing(self, project: Project, flow: PreparedFlow, options: RunOptions) -> None: ...

    def download(self, project: Project, plan: Plan, models: ModelAssignments) -> None: ...


def prepare_run(
    project: Project, request: RunRequest, hooks: LaunchHooks
) -> tuple[PreparedFlow, ModelAssignments]:
    """Compile and check a flow, choose its models, and supply the agents and weights it lacks."""
    options = request.options
    options.scoped = True

    def compile_flow(parameters: Mapping[str, str], allows_unknown: bool) -> PreparedFlow:
        if isinstance(request.source, Plan):
            return PreparedFlow(request.source, {}, [], [])
        return prepare_flow(
            project,
            request.source,
            parameters,
            hooks.ask_parameter,
            needs_values=not request.dry_run,
            allows_unknown=allows_unknown,
            needs_secrets=not request.on_workers,
        )

    def check(flow: PreparedFlow) -> ModelAssignments:
        plan = flow.plan
        if project.workspace.repository:
            _isolate_steps(plan)
        wanted = replace(request.context, on_workers=request.on_workers, secrets=flow.secrets)
        plan.project_context = load_context(project, plan.agents, wanted)
        return check_run(project, plan, options, options.forced_model, request.on_workers)

    if request.on_workers and request.reuse is not None:
        raise InvalidInput("--reuse works in a local run only.", "Leave it out, or --temporal.")
    flow = compile_flow(request.parameters, request.create_missing)
    hooks.show_warnings(flow.warnings)
    if request.offer_trust and request.context.hooks and not request.dry_run:
        request.offer_trust(project, flow.plan.agents)
    models = check(flow)
    if request.reuse is not None:
        options.reuse = run_to_reuse(project, request.reuse, flow.plan.file)
    if request.dry_run:
        return flow, models
    hooks.before_changes(project, flow.plan)
    if flow.unknown_agents:
        hooks.create_missing(project, flow, options)
        flow = compile_flow(flow.given, False)
        models = check(flow)
    default = options.forced_model or project.settings.model or ""
    if is_embedded(default) if request.on_workers else any(m.embedded for m in models.values()):
        flow.plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    if not request.on_workers:
        hooks.download(project, flow.plan, models)
    return flow, models


def _isolate_steps(plan: Plan) -> None:
    """Mark the steps whose agent has `isolation: worktree`."""
    if any(agent.options.isolation for agent in plan.agents):
        for node in plan.nodes():
            if isinstance(node, CallAgent) and not node.is_auto:
                node.isolated = plan.agents[node.agent].options.isolation is not None


def check_run(
    project: Project, plan: Plan, options: RunOptions, forced_model: str | None, on_workers: bool
) -> ModelAssignments:
    """Choose the models of a new or resumed run, and refuse what would only fail later."""
    parse_promote_option(options.promote, plan)
    if on_workers and options.worktree:
        raise InvalidInput("--worktree works in a local run only.", "Leave it out, or --temporal.")
    if options.worktree:
        require_repository(project.workspace)
    if on_workers and plan.uses_worktrees:
        raise InvalidInput(
            "Worktrees work in a local run only: this flow has a worktree[...] group, or an agent "
            "with `isolation: worktree`.",
            "Leave out --temporal, or the worktrees.",
        )
    if on_workers:
        check_subagents(project, plan.project_context, plan.agents)
        if options.forced_model and not is_claude_code(options.forced_model):
            check_model_name(project, options.forced_model)
        for child in named_subagents(project, plan.agents) if plan.project_context else ():
            RunLimits(options.limits, project).check_child_on_workers(child)
        return {}
    models = choose_models(project, plan, forced_model, options.models)
    RunLimits(options.limits, project).check(plan, models)
    resolve_dirs(project.settings.add_dirs)
    allow = [*parse_allow_rules(project.settings.allow), *options.allow]
    tools = CallEnvironment(project, allow, (), lambda _: None).tools()
    agents = agents_using_local_tools(plan, models)
    check_subagents(project, plan.project_context, agents)
    for agent in agents:
        tools.missing_tools(agent)  # Reads the MCP servers' settings, and so finds a broken file.
    return models


class RunCleanup(msgspec.Struct):
    """What became of a completed run's temp agents."""

    promoted: list[AgentSpec] = []
    cleaned: CleanupResult = msgspec.field(default_factory=CleanupResult)
    errors: list[AgentctlError | OSError] = []
    warnings: list[str] = []


Promote = Callable[[list[StoredAgent]], Iterable[tuple[StoredAgent, AgentSpec]]]


def finish_run(run: Run, cleanup: RunCleanup, promote: Promote | None = None) -> None:
    """Promote a completed run's wanted temp agents, and clean up the rest.

    `promote` replaces `--promote`, and yields each agent with what it became. `cleanup` is filled
    in step by step, so that it is still right after an interrupt. The run's result is paid for,
    so errors are collected there and not raised.
    """
    try:
        agents = temp_agents_of_run(run.project, run.record, run.plan)
        if promote:
            wanted = []
            for agent, promoted in promote(agents):
                wanted.append(agent)
                cleanup.promoted.append(promoted)
        else:
            wanted = _promote_named(run, agents, cleanup)
        if not run.options.keep_temp:
            unwanted = [agent for agent in agents if agent not in wanted]
            cleanup.cleaned = clean_after_run(run.project, run.record.id, unwanted)
        if run.options.promotion_pending:
            run.options.promotion_pending = False
            run.store_options()
    except (AgentctlError, OSError) as error:
        cleanup.errors.append(error)


def _promote_named(run: Run, agents: list[StoredAgent], cleanup: RunCleanup) -> list[StoredAgent]:
    """Promote the agents that `--promote` names. They are kept even if that fails."""
    names = parse_promote_option(run.options.promote, run.plan)
    wanted = [agent for agent in agents if agent.name in names]
    for agent in wanted:
        if fields := privileged_fields(agent.parsed):
            cleanup.warnings.append(
                f"{agent.name} has settings that take effect for a permanent agent: "
                + json.dumps(fields, ensure_ascii=False, default=str)
            )
        try:
            cleanup.promoted.append(promote_agent(run.project, agent))
        except AgentctlError as error:
            cleanup.errors.append(error)
    if run.options.promote != "all":
        cleanup.warnings += (
            f"This run never called {name}. To keep it: agentctl promote {name}"
            for name in sorted(names - {agent.name for agent in wanted})
        )
    return wanted
