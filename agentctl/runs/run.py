"""One run, from its first record in the journal to its end."""

import asyncio
import signal
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.events import Asked, Notice, Reply, RunEnded, RunStarted
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.interpreter import Ending, Interpreter
from agentctl.flow.plan import RUN_DIR, Plan
from agentctl.journal.runs import RunRecord
from agentctl.models.pool import ModelPool
from agentctl.runs import locks
from agentctl.runs.choices import Choices
from agentctl.runs.delivery import Courier
from agentctl.runs.history import find_run
from agentctl.runs.local_host import LocalHost
from agentctl.runs.notices import notices
from agentctl.runs.past import Past, Reusable
from agentctl.runs.person import Person
from agentctl.runs.project import Project
from agentctl.runs.secrets import Secrets
from agentctl.runs.stream import Listener, Stream
from agentctl.runs.temp_files import write_definitions
from agentctl.runs.usage import catch_up
from agentctl.runtime.actors import Surroundings
from agentctl.runtime.runtime import Runtime

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Options(msgspec.Struct, kw_only=True):
    """The flags that a resume keeps."""

    models: dict[str, str] = {}
    yes: bool = False
    promote: str | None = None
    keep_temp: bool = False
    max_parallel: int | None = None
    reuse: str | None = None


@dataclass
class Run:
    """Exists only while this process holds the run's lock."""

    project: Project
    record: RunRecord
    plan: Plan
    options: Options
    resumed: bool
    warnings: list[str] = field(default_factory=list)
    waiting: list[Asked] = field(default_factory=list)

    def past(self, secrets: Secrets) -> Past:
        scratch = locks.scratch_dir(self.project, self.record.id)
        return Past(self.project.journal.runs.events(self.record), secrets, scratch)

    def execute(
        self,
        choices: Choices,
        secret_values: Mapping[str, str],
        listeners: Sequence[Listener],
        person: Person | None = None,
        replies: Mapping[str, Reply] | None = None,
    ) -> Ending:
        """Run until it ends, pauses or is interrupted. Secrets are hidden in the result."""
        project = self.project
        secrets = Secrets(secret_values, project.env)
        past = self.past(secrets)
        self.options.models = {name: choice.ref for name, choice in choices.items()}
        project.journal.runs.store_options(self.record, msgspec.json.encode(self.options))
        stream = Stream(project.journal.runs, self.record, secrets, listeners)
        stream.publish(RunStarted(self.record.id, self.resumed))
        for notice in (
            *notices(self.plan, choices, past),
            *(Notice(w, True) for w in self.warnings),
        ):
            stream.publish(notice)
        ending = asyncio.run(
            self._interpret(choices, secret_values, secrets, stream, past, person, replies or {})
        )
        stream.publish(RunEnded(ending.status, ending.error, ending.redo))
        try:
            catch_up(project)
        except AgentctlError as error:
            text = f"Usage counts wait in the journal. {error.message} {error.hint or ''}"
            stream.publish(Notice(text.strip(), warning=True))
        return _without_secrets(ending, secrets)

    async def _interpret(
        self,
        choices: Choices,
        secret_values: Mapping[str, str],
        secrets: Secrets,
        stream: Stream,
        past: Past,
        person: Person | None,
        replies: Mapping[str, Reply],
    ) -> Ending:
        project, settings = self.project, self.project.settings
        scratch = locks.scratch_dir(project, self.record.id)
        scratch.mkdir(parents=True, exist_ok=True)
        runtime = Runtime(self.options.max_parallel or settings.max_parallel)
        models = ModelPool(settings, project.env)
        around = Surroundings(project.workspace.root, [scratch], project.env, settings, models)
        host = LocalHost(
            courier=Courier(runtime, around, choices, stream),
            stream=stream,
            secrets=secrets,
            past=past,
            reusable=self._reusable(),
            person=person,
            replies=replies,
            approves_all=self.options.yes,
        )
        self.waiting = host.waiting
        interpreter = Interpreter(self.plan, {**secret_values, RUN_DIR: str(scratch)}, host)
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
            await models.aclose()

    def _reusable(self) -> Reusable:
        if self.options.reuse is None:
            return Reusable()
        earlier = find_run(self.project, self.options.reuse)
        return Reusable(earlier.id, self.project.journal.runs.events(earlier))


@contextmanager
def start(project: Project, plan: Plan, choices: Choices, options: Options) -> Iterator[Run]:
    if any(choice.embedded for choice in choices.values()):
        plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    options.models = {name: choice.ref for name, choice in choices.items()}
    catch_up(project)
    run_id = uuid.uuid4().hex[:8]
    lock = locks.take(project, run_id)
    try:
        with project.changing() as change:
            record = change.journal.runs.create(
                run_id,
                plan.file,
                time.time(),
                msgspec.json.encode(plan),
                msgspec.json.encode(options),
                (agent.name for agent in plan.agents if agent.kind == "temp"),
            )
            warnings = write_definitions(change, plan)
        yield Run(project, record, plan, options, resumed=False, warnings=warnings)
    finally:
        lock.release()


@contextmanager
def reopen(project: Project, record: RunRecord) -> Iterator[Run]:
    lock = locks.take(project, record.id)
    try:
        # Another process may have finished it between the look and the lock.
        if project.journal.runs.starting_with(record.id)[0].status == "completed":
            raise InvalidInput(
                f"Run {record.id} has completed, so there is nothing to resume.",
                f"`agentctl logs {record.id}` shows it.",
            )
        plan, options = project.journal.runs.stored(record)
        decode = msgspec.json.decode
        yield Run(project, record, decode(plan, type=Plan), decode(options, type=Options), True)
    finally:
        lock.release()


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
