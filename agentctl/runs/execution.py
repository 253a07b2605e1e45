"""Puts together what one process needs to take a run as far as it will go."""

import asyncio
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agentctl.core.errors import AgentctlError, AgentInterrupted
from agentctl.core.events import Notice, Reply, RunEnded, RunStarted, RunStatus
from agentctl.flow.interpreter import Ending, Interpreter
from agentctl.flow.plan import RUN_DIR
from agentctl.journal.database import gives_up
from agentctl.journal.troubles import JournalError, decoding
from agentctl.models.pool import ModelPool
from agentctl.runs.backlog import Backlog
from agentctl.runs.choices import Choices
from agentctl.runs.crew import Crew
from agentctl.runs.delivery import Courier
from agentctl.runs.desk import Desk
from agentctl.runs.history import find_run
from agentctl.runs.limits import RunLimits
from agentctl.runs.local_host import LocalHost
from agentctl.runs.notices import notices
from agentctl.runs.options import Options
from agentctl.runs.past import Reusable
from agentctl.runs.person import Person
from agentctl.runs.project import Project
from agentctl.runs.run import Run
from agentctl.runs.search.casting import Casting
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Listener, Stream
from agentctl.runs.switch import StopSwitch
from agentctl.runs.usage import catch_up
from agentctl.runtime.actors import Surroundings
from agentctl.tools.rules import Rules, parse_rules
from agentctl.tools.workbench import Workbench

_ORDER_SECONDS = 0.1


@dataclass
class Execution:
    run: Run
    choices: Choices
    secret_values: Mapping[str, str]
    listeners: Sequence[Listener]
    person: Person | None = None
    replies: Mapping[str, Reply] = field(default_factory=dict)
    switch: StopSwitch = field(default_factory=StopSwitch)

    def __post_init__(self) -> None:
        run, project = self.run, self.run.project
        self._secrets = Secrets(self.secret_values, project.env)
        self._past = run.past(self._secrets)
        self._backlog = Backlog(partial(project.journal.runs.append, run.record), self._wind_down)
        self._courier: Courier | None = None
        self._stream = Stream(
            self._backlog.store, self._secrets, self.listeners, self._past.progress
        )
        self._granted = [*parse_rules(project.settings.allow), *run.options.allow]
        self._rules = Rules(self._granted)
        self._dirs = [run.scratch, *map(Path, (*project.settings.add_dirs, *run.options.add_dirs))]
        self._workbench = Workbench(
            project.workspace.root,
            self._dirs,
            project.env,
            self._rules,
            project.settings.mcp_servers,
            self._warn,
        )

    def to_its_end(self) -> Ending:
        """Run until it ends, pauses or is interrupted. Secrets are hidden in the result."""
        with self.switch.on_signals():
            return _without_secrets(copy_context().run(self._from_start_to_end), self._secrets)

    def _from_start_to_end(self) -> Ending:
        gives_up.set(lambda: self.switch.is_thrown or self._backlog.failure is not None)
        run, stream = self.run, self._stream
        run.options.models |= {name: choice.ref for name, choice in self.choices.items()}
        run.store_options()
        run.scratch.mkdir(parents=True, exist_ok=True)
        stream.publish(RunStarted(run.record.id, run.resumed))
        for notice in notices(run, self.choices, self._past, self._workbench):
            stream.publish(notice)
        ending = asyncio.run(self._interpret())
        if ending.status != "completed":
            ending = self._blaming_the_journal(ending)
        stream.publish(RunEnded(ending.status, ending.error, ending.redo))
        if not self._backlog.flush(stream.show_again, lambda: self.switch.is_thrown):
            return self._blaming_the_journal(ending)
        count_usage(run.project, stream.publish)
        return ending

    def _wind_down(self, failure: JournalError) -> None:
        """Requests under way are paid for, so their answers are awaited. No other is sent."""
        if self._courier:
            self._courier.halt = str(failure)
        self._stream.show_again(Notice(f"{failure.message} The run stops.", warning=True))

    def _blaming_the_journal(self, ending: Ending) -> Ending:
        if (failure := self._backlog.failure) is None:
            return ending
        status: RunStatus = "interrupted" if self.switch.is_thrown else "failed"
        return replace(ending, status=status, output="", error=str(failure))

    async def _interpret(self) -> Ending:
        run, project = self.run, self.run.project
        limits = RunLimits(run.options.limits, project)
        models = ModelPool(project.settings, project.model_env, self._warn)
        root, rules = project.workspace.root, self._granted.copy
        around = Surroundings(root, self._dirs, project.env, models, self._workbench, rules)
        crew = Crew(around, limits, self._past.progress.spent())
        values = {**self.secret_values, RUN_DIR: str(run.scratch)}
        interpreter = Interpreter(run.plan, values, self._host(crew, limits))
        work = asyncio.create_task(interpreter.run())
        self.switch.connect(work)
        listening = asyncio.create_task(self._watch(work, crew, limits))
        try:
            return await work
        except (asyncio.CancelledError, AgentInterrupted):
            return interpreter.ending("interrupted")
        except JournalError as error:
            self._backlog.fail(error)
            return interpreter.ending("failed")
        finally:
            listening.cancel()
            await crew.runtime.close()
            await self._workbench.aclose()
            await models.aclose()

    async def _watch(self, work: "asyncio.Task[Ending]", crew: Crew, limits: RunLimits) -> None:
        while self._backlog.failure is None:
            try:
                self._take_orders(crew, limits)
            except JournalError as error:
                self._backlog.fail(error)
            await asyncio.sleep(_ORDER_SECONDS)
        is_idle = False
        while not is_idle:
            is_idle = not any(each.in_flight for each in crew.traffic.providers.values())
            await asyncio.sleep(_ORDER_SECONDS)  # The last answer is still on its way to its step.
        if not work.cancelling():
            work.cancel()

    def _take_orders(self, crew: Crew, limits: RunLimits) -> None:
        """From `stop` and `policy` in other processes."""
        run, orders = self.run, self.run.project.journal.orders
        for number, order in orders.open(run.record).items():
            if order.limits:
                run.options = run.options.updated(Options(limits=order.limits))
                run.store_options()
                limits.flags = run.options.limits
                crew.policy.follow(limits.of_run)
                self._stream.publish(Notice(f"New limits: {limits.of_run.describe()}"))
            orders.remove(number)
            if order.stop:
                self.switch.interrupt()

    def _host(self, crew: Crew, limits: RunLimits) -> LocalHost:
        run = self.run
        desk = Desk(
            stream=self._stream,
            secrets=self._secrets,
            past=self._past,
            person=self.person,
            replies=self.replies,
            approves_all=run.options.yes,
            rules=self._rules,
            grant=self._grant,
        )
        run.waiting = desk.waiting
        courier = self._courier = Courier(
            crew=crew,
            choices=self.choices,
            limits=limits,
            stream=self._stream,
            secrets=self._secrets,
            past=self._past,
            desk=desk,
        )
        casting = Casting(run, self.choices, limits, self._stream, self._past, self._secrets)
        return LocalHost(courier, desk, self._stream, self._past, self._reusable(), casting.fill)

    def _warn(self, text: str) -> None:
        self._stream.publish(Notice(text, warning=True))

    def _grant(self, rule: str) -> None:
        self._rules.add(rule)
        self._granted.append(rule)
        self.run.options.allow.append(self._secrets.hide(rule))
        self.run.store_options()

    def _reusable(self) -> Reusable:
        project, reference = self.run.project, self.run.options.reuse
        if reference is None:
            return Reusable("", (), self._secrets)
        earlier = find_run(project, reference)
        with decoding(earlier.id):
            return Reusable(earlier.id, project.journal.runs.events(earlier), self._secrets)


def count_usage(project: Project, tell: Listener) -> None:
    try:
        catch_up(project)
    except AgentctlError as error:
        text = f"Usage counts wait in the journal. {error.message} {error.hint or ''}"
        tell(Notice(text.strip(), warning=True))


def _without_secrets(ending: Ending, secrets: Secrets) -> Ending:
    for step in ending.steps:
        step.outcome = secrets.hidden(step.outcome)
    ending.output = secrets.hide(ending.output)
    ending.variables = {name: secrets.hide(text) for name, text in ending.variables.items()}
    ending.error = ending.error and secrets.hide(ending.error)
    return ending
