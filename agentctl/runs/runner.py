"""`FlowRunner`: assembles the parts of a local run, and runs it until it ends or pauses."""

import asyncio
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from agentctl.calls.caller import AgentCaller
from agentctl.calls.environment import CallEnvironment, Connections
from agentctl.calls.limits import RunLimits
from agentctl.calls.subagents import CatalogSubagents
from agentctl.changes.history import RunChanges
from agentctl.changes.tracker import ChangeTracker
from agentctl.changes.worktrees import WHOLE_RUN, Worktrees
from agentctl.core.errors import AgentctlError
from agentctl.core.events import Notice, Reply, RunEnded, RunStarted, RunStatus
from agentctl.flow.interpreter import Interpreter, RunOutcome
from agentctl.flow.plan import RUN_DIR
from agentctl.journal.database import should_stop_waiting
from agentctl.journal.errors import JournalError, translate_decode_errors
from agentctl.library.usage import sync_usage_counts, take_journal_tip
from agentctl.permissions.rules import parse_allow_rules
from agentctl.project.guards import load_guards
from agentctl.project.locks import lock_for_children
from agentctl.project.model_selection import ModelAssignments
from agentctl.project.project import Project
from agentctl.project.provenance import Provenance, UntrustedLink
from agentctl.project.secrets import Secrets
from agentctl.runs.auto_agent import AgentSelector
from agentctl.runs.continuation import continued_steps
from agentctl.runs.event_bus import EventBuffer, EventBus, Listener
from agentctl.runs.foreign import events_without_secrets
from agentctl.runs.host import DurableHost
from agentctl.runs.human_input import HumanInput
from agentctl.runs.lookup import find_run
from agentctl.runs.notices import startup_notices
from agentctl.runs.options import RunOptions
from agentctl.runs.questions import Prompter
from agentctl.runs.replay import ResultCache
from agentctl.runs.reuse import without_outdated
from agentctl.runs.run import Run
from agentctl.runs.step_executor import LocalStepExecutor
from agentctl.runs.stop_signal import StopSignal
from agentctl.runs.stored import stored_plan
from agentctl.runs.tracing import trace_run
from agentctl.runs.worktree_setup import open_run_worktree
from agentctl.runs.worktrees import RunWorktrees
from agentctl.runtime.policy import Policy
from agentctl.system.descendants import RunProcesses
from agentctl.system.git import GitError

_POLL_SECONDS = 0.1


class Isolation(msgspec.Struct, frozen=True):
    """Keeps a run out of the workspace, and under the limits of an owner that has many runs."""

    folder: Path
    policies: Sequence[Policy]
    connections: Connections


@dataclass
class FlowRunner:
    run: Run
    models: ModelAssignments
    secret_values: Mapping[str, str]
    listeners: Sequence[Listener]
    prompter: Prompter | None = None
    replies: Mapping[str, Reply] = field(default_factory=dict)
    stop_signal: StopSignal = field(default_factory=StopSignal)
    isolation: Isolation | None = None
    """For `run_isolated`."""

    def __post_init__(self) -> None:
        run, project, settings = self.run, self.run.project, self.run.project.settings
        self._secrets = Secrets(self.secret_values, project.env)
        self._replay = run.replay_state(self._secrets)
        for step in continued_steps(project, run.plan):
            self._replay.conversations(step)
        append = partial(project.journal.runs.append, run.record)
        self._buffer = EventBuffer(append, self._on_journal_failure)
        self._bus = EventBus(self._buffer.store, self._secrets, self.listeners, self._replay.track)
        isolation = self.isolation
        added_dirs = [] if isolation else [*settings.add_dirs, *run.options.add_dirs]
        self._environment = CallEnvironment(
            project,
            [*parse_allow_rules(settings.allow), *run.options.allow],
            [run.scratch_dir, *added_dirs],
            lambda text: self._bus.publish(Notice(text, warning=True)),
            isolation.connections if isolation else None,
        )
        self._environment.worktree = isolation.folder if isolation else None
        self._environment.writes_memory = not (run.is_foreign or isolation)
        self._trees = Worktrees(project.workspace, run.record.id)
        self._worktrees = RunWorktrees(
            self._trees, self._environment, self._bus, self._replay.worktrees
        )
        self._limits = RunLimits(run.options.limits, project)
        spent, context = self._replay.progress.spent(), run.plan.project_context
        by_children = self._replay.progress.spent_by_children()
        if context:
            # A rule that was added since the run began holds too.
            self._environment.guards, _ = load_guards(project)
        self._caller = AgentCaller(
            self._environment,
            self._limits,
            spent,
            isolation.policies if isolation else (),
            context=context,
            spent_by_children=by_children,
        )
        human_input = HumanInput(
            bus=self._bus,
            secrets=self._secrets,
            replay=self._replay,
            prompter=self.prompter,
            replies=self.replies,
            approves_all=run.options.yes,
            on_ask=run.options.on_ask,
            rules=self._environment.rules,
            grant=self._grant,
        )
        changes = RunChanges(project, run.record)
        self._tracker = ChangeTracker(changes, self._bus.publish, is_foreign=run.is_foreign)
        if not isolation:
            self._environment.tracker = self._tracker
            human_input.while_asking = self._tracker.asking
        run.waiting = human_input.waiting
        self._executor = LocalStepExecutor(
            caller=self._caller,
            models=self.models,
            bus=self._bus,
            secrets=self._secrets,
            replay=self._replay,
            human_input=human_input,
            worktree_folder=self._worktrees.folder_for_step,
        )

    def run_to_end(self) -> RunOutcome:
        """Run until it ends, pauses or is interrupted. Secrets are hidden in the result."""
        with (
            self.stop_signal.handle_signals(),
            lock_for_children(self.run.project, self.run.record.id),
            trace_run(self.run, self._bus.notify) as trace,
        ):
            self._bus.subscribe(trace)
            return _hide_secrets(copy_context().run(self._run), self._secrets)

    @property
    def halt_reason(self) -> str | None:
        """An error that every further call would meet, such as a refused key."""
        return self._executor.halt_reason

    async def run_isolated(self) -> RunOutcome:
        """Run in the owner's event loop. Nothing is counted, and no process is left behind."""
        processes = RunProcesses(f"{self.run.record.id} {self._environment.folder}")
        self._caller.run_processes = processes
        with processes.watched():
            return _hide_secrets(await self._interpret(), self._secrets)

    def _run(self) -> RunOutcome:
        run, bus = self.run, self._bus
        should_stop_waiting.set(lambda: self.stop_signal.is_set or self._buffer.failure is not None)
        run.options.models |= {name: choice.ref for name, choice in self.models.items()}
        run.options.promotion_pending = run.options.promote not in (None, "none")
        run.store_options()
        run.scratch_dir.mkdir(parents=True, exist_ok=True)
        bus.publish(RunStarted(run.record.id, run.resumed))
        for notice in startup_notices(run, self.models, self._replay, self._environment.tools()):
            bus.publish(notice)
        processes = RunProcesses(f"{run.record.id} {run.project.workspace.root}")
        self._caller.run_processes = processes
        self._tracker.close(was_killed=True)
        with processes.watched():
            outcome = asyncio.run(self._interpret())
            # A paused or failed run keeps them too: its resume does not start a server again.
            if outcome.status != "interrupted":
                processes.keep()
        self._tracker.close(was_killed=False)
        if outcome.status != "completed":
            outcome = self._with_journal_failure(outcome)
        bus.publish(RunEnded(outcome.status, outcome.error, outcome.redo))
        if not self._buffer.flush(bus.notify, lambda: self.stop_signal.is_set):
            return self._with_journal_failure(outcome)
        if outcome.status == "completed":
            self._remove_worktrees()
        count_usage(run.project, bus.publish)
        return outcome

    async def _interpret(self) -> RunOutcome:
        run, bus, replay, executor = self.run, self._bus, self._replay, self._executor
        selector = AgentSelector(run, self.models, self._limits, bus, replay, self._secrets)
        subagents = CatalogSubagents(run.project, run.plan.agents, selector.model_for_child)
        self._caller.subagents = subagents
        cache = self._result_cache(subagents)
        host = DurableHost(
            executor, executor.human_input, bus, replay, cache, selector.select, self._worktrees
        )
        values = {**self.secret_values, RUN_DIR: str(run.scratch_dir)}
        interpreter = Interpreter(run.plan, values, host)
        work = asyncio.create_task(self._work(interpreter))
        self.stop_signal.attach(work)
        tracking = asyncio.create_task(self._tracker.watch())
        watcher = asyncio.create_task(self._watch())
        try:
            return await work
        except asyncio.CancelledError:
            return interpreter.outcome("interrupted")
        except JournalError as error:
            self._buffer.fail(error)
            return interpreter.outcome("failed")
        finally:
            watcher.cancel()
            tracking.cancel()
            self._caller.close()
            await self._environment.aclose()

    async def _work(self, interpreter: Interpreter) -> RunOutcome:
        """Interpret the flow, with `--worktree` in the run's worktree."""
        if not self.run.options.worktree:
            return await self._run_flow(interpreter)

        def warn(text: str) -> None:
            self._bus.publish(Notice(text, warning=True))

        try:
            self._environment.worktree = await open_run_worktree(self._trees, self.run, warn)
            self._bus.publish(Notice(f"Working in {self._environment.worktree}"))
            outcome = await self._run_flow(interpreter)
            await asyncio.to_thread(self._trees.commit, WHOLE_RUN)
        except (GitError, UntrustedLink) as error:
            return replace(interpreter.outcome("failed"), error=str(error))
        return outcome

    async def _run_flow(self, interpreter: Interpreter) -> RunOutcome:
        if not self.run.is_foreign:
            await self._worktrees.finish_merges()
        return await interpreter.run()

    def _remove_worktrees(self) -> None:
        try:
            self._trees.remove_all()
        except AgentctlError as error:
            text = f"{error.message} `agentctl cleanup` removes the worktrees that are left."
            self._bus.publish(Notice(text, warning=True))

    async def _watch(self) -> None:
        """Apply control requests. If the journal fails, stop the run once no request is open."""
        while self._buffer.failure is None:
            try:
                self._apply_control_requests()
            except JournalError as error:
                self._buffer.fail(error)
            await asyncio.sleep(_POLL_SECONDS)
        providers, is_idle = self._environment.connections.rate_limits.providers, False
        while not is_idle:
            is_idle = not any(provider.in_flight for provider in providers.values())
            await asyncio.sleep(_POLL_SECONDS)  # The last answer is still on its way to its step.
        self.stop_signal.cancel_once()

    def _apply_control_requests(self) -> None:
        """Carry out what `stop` and `policy` have asked from other processes."""
        run, requests, limits = self.run, self.run.project.journal.control_requests, self._limits
        for number, request in requests.pending(run.record).items():
            if request.limits and Provenance(run.project.workspace).is_journal_foreign:
                text = "New limits are ignored: git tracks the journal. See `agentctl trust`."
                self._bus.publish(Notice(text, warning=True))
            elif request.limits:
                run.options = run.options.merged_with(RunOptions(limits=request.limits))
                run.store_options()
                limits.flags = run.options.limits
                self._caller.policies[0].apply_limits(limits.for_run)
                self._bus.publish(Notice(f"New limits: {limits.for_run.describe()}"))
            requests.remove(number)
            if request.stop:
                self.stop_signal.interrupt()

    def _on_journal_failure(self, failure: JournalError) -> None:
        """Send no more requests. Those under way are paid for, so their answers are awaited."""
        self._executor.halt_reason = str(failure)
        self._bus.notify(Notice(f"{failure.message} The run stops.", warning=True))

    def _with_journal_failure(self, outcome: RunOutcome) -> RunOutcome:
        if (failure := self._buffer.failure) is None:
            return outcome
        status: RunStatus = "interrupted" if self.stop_signal.is_set else "failed"
        return replace(outcome, status=status, output="", error=str(failure))

    def _grant(self, rule: str) -> None:
        self._environment.grant(rule)
        self.run.options.allow.append(self._secrets.hide(rule))
        self.run.store_options()

    def _result_cache(self, subagents: CatalogSubagents) -> ResultCache:
        project, reference = self.run.project, self.run.options.reuse
        if reference is None:
            return ResultCache("", (), self._secrets)
        earlier = find_run(project, reference)
        plan = stored_plan(project, earlier)
        with translate_decode_errors(earlier.id):
            stored = project.journal.runs.events(earlier)
            if Provenance(project.workspace).is_journal_foreign:
                stored = events_without_secrets(stored)
            history = without_outdated(stored, plan, self.run.plan)
            return ResultCache(earlier.id, history, self._secrets, subagents.is_unchanged)


def count_usage(project: Project, notify: Listener) -> None:
    """Bring the registry's usage counts up to date, or warn that they are behind."""
    try:
        if sync_usage_counts(project) and (tip := take_journal_tip(project)):
            notify(Notice(tip))
    except AgentctlError as error:
        text = f"Usage counts wait in the journal. {error.message} {error.hint or ''}"
        notify(Notice(text.strip(), warning=True))


def _hide_secrets(outcome: RunOutcome, secrets: Secrets) -> RunOutcome:
    for step in outcome.steps:
        step.outcome = secrets.hide_in(step.outcome)
    outcome.output = secrets.hide(outcome.output)
    outcome.variables = {name: secrets.hide(text) for name, text in outcome.variables.items()}
    outcome.error = outcome.error and secrets.hide(outcome.error)
    return outcome
