"""Puts together what one process needs to take a run as far as it will go."""

import asyncio
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from agentctl.core.errors import AgentctlError
from agentctl.core.events import Notice, Reply, RunEnded, RunStarted
from agentctl.flow.interpreter import Ending, Interpreter
from agentctl.flow.plan import RUN_DIR
from agentctl.models.pool import ModelPool
from agentctl.runs.choices import Choices
from agentctl.runs.delivery import Courier
from agentctl.runs.desk import Desk
from agentctl.runs.history import find_run
from agentctl.runs.limits import RunLimits
from agentctl.runs.local_host import LocalHost
from agentctl.runs.notices import notices
from agentctl.runs.past import Reusable
from agentctl.runs.person import Person
from agentctl.runs.run import Run
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Listener, Stream
from agentctl.runs.usage import catch_up
from agentctl.runtime.actors import Surroundings
from agentctl.runtime.policy import Amount, Policy
from agentctl.runtime.runtime import Runtime
from agentctl.tools.rules import Rules, parse_rules
from agentctl.tools.workbench import Workbench

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@dataclass
class Execution:
    run: Run
    choices: Choices
    secret_values: Mapping[str, str]
    listeners: Sequence[Listener]
    person: Person | None = None
    replies: Mapping[str, Reply] = field(default_factory=dict)

    def __post_init__(self) -> None:
        run, project = self.run, self.run.project
        self._secrets = Secrets(self.secret_values, project.env)
        self._past = run.past(self._secrets)
        self._stream = Stream(
            project.journal.runs, run.record, self._secrets, self.listeners, self._past.progress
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
            lambda text: self._stream.publish(Notice(text, warning=True)),
        )

    def to_its_end(self) -> Ending:
        """Run until it ends, pauses or is interrupted. Secrets are hidden in the result."""
        run, stream = self.run, self._stream
        run.options.models = {name: choice.ref for name, choice in self.choices.items()}
        run.store_options()
        run.scratch.mkdir(parents=True, exist_ok=True)
        stream.publish(RunStarted(run.record.id, run.resumed))
        for notice in notices(run, self.choices, self._past, self._workbench):
            stream.publish(notice)
        ending = asyncio.run(self._interpret())
        stream.publish(RunEnded(ending.status, ending.error, ending.redo))
        try:
            catch_up(run.project)
        except AgentctlError as error:
            text = f"Usage counts wait in the journal. {error.message} {error.hint or ''}"
            stream.publish(Notice(text.strip(), warning=True))
        return _without_secrets(ending, self._secrets)

    async def _interpret(self) -> Ending:
        run, project = self.run, self.run.project
        limits = RunLimits(run.options.limits, project.settings)
        spent = reduce(Amount.plus, self._past.progress.spent().values(), Amount())
        runtime = Runtime(Policy(limits.of_run, spent))
        models = ModelPool(project.settings, project.model_env)
        values = {**self.secret_values, RUN_DIR: str(run.scratch)}
        interpreter = Interpreter(run.plan, values, self._host(runtime, models, limits))
        work = asyncio.create_task(interpreter.run())
        for number in _STOP_SIGNALS:
            # An ignored signal stays ignored: that is how nohup works.
            if signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, _cancel_once, work)
        try:
            return await work
        except asyncio.CancelledError:
            return interpreter.ending("interrupted")
        finally:
            await runtime.close()
            await self._workbench.aclose()
            await models.aclose()

    def _host(self, runtime: Runtime, models: ModelPool, limits: RunLimits) -> LocalHost:
        run, project = self.run, self.run.project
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
        around = Surroundings(
            project.workspace.root,
            self._dirs,
            project.env,
            models,
            self._workbench,
            self._granted.copy,
        )
        courier = Courier(
            runtime=runtime,
            around=around,
            choices=self.choices,
            limits=limits,
            stream=self._stream,
            secrets=self._secrets,
            past=self._past,
            desk=desk,
        )
        return LocalHost(courier, desk, self._stream, self._past, self._reusable())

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
        return Reusable(earlier.id, project.journal.runs.events(earlier), self._secrets)


def _cancel_once(work: asyncio.Task[Ending]) -> None:
    """A second Ctrl-C must not cut short the ending of child processes."""
    if not work.cancelling():
        work.cancel()


def _without_secrets(ending: Ending, secrets: Secrets) -> Ending:
    for step in ending.steps:
        step.outcome = secrets.hidden(step.outcome)
    ending.output = secrets.hide(ending.output)
    ending.variables = {name: secrets.hide(text) for name, text in ending.variables.items()}
    ending.error = ending.error and secrets.hide(ending.error)
    return ending
