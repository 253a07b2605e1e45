"""A run that this process holds: a new one, or one taken up again."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.events import Asked
from agentctl.core.limits import EMBEDDED_CONTEXT_CHARACTERS
from agentctl.flow.plan import Plan
from agentctl.journal.runs import RunRecord
from agentctl.journal.troubles import decoding
from agentctl.runs import locks
from agentctl.runs.changes import Change
from agentctl.runs.choices import Choices
from agentctl.runs.evidence.versions import keep_versions
from agentctl.runs.options import Options
from agentctl.runs.past import Past
from agentctl.runs.project import Project
from agentctl.runs.secrets import Secrets
from agentctl.runs.temp_files import write_definitions
from agentctl.runs.usage import catch_up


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

    @property
    def scratch(self) -> Path:
        return locks.scratch_dir(self.project, self.record.id)

    def past(self, secrets: Secrets) -> Past:
        with decoding(self.record.id):
            return Past(self.project.journal.runs.events(self.record), secrets, self.scratch)

    def store_options(self) -> None:
        self.project.journal.runs.store_options(self.record, msgspec.json.encode(self.options))


def is_run_id(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}", text) is not None


def new_run_id() -> str:
    return uuid.uuid4().hex[:8]


def journal_run(change: Change, run: str, plan: Plan, options: Options, began: float) -> RunRecord:
    keep_versions(change.journal, plan.agents)
    needs = (agent.name for agent in plan.agents if agent.kind == "temp")
    encode = msgspec.json.encode
    return change.journal.runs.create(run, plan.file, began, encode(plan), encode(options), needs)


@contextmanager
def start(project: Project, plan: Plan, choices: Choices, options: Options) -> Iterator[Run]:
    if any(choice.embedded for choice in choices.values()):
        plan.context_characters = EMBEDDED_CONTEXT_CHARACTERS
    options.models = {name: choice.ref for name, choice in choices.items()}
    catch_up(project)
    run_id = new_run_id()
    lock = locks.take(project, run_id)
    try:
        with project.changing() as change:
            record = journal_run(change, run_id, plan, options, time.time())
            warnings = write_definitions(change, plan)
        yield Run(project, record, plan, options, resumed=False, warnings=warnings)
    finally:
        lock.release()


@contextmanager
def reopen(project: Project, record: RunRecord) -> Iterator[Run]:
    lock = locks.take(project, record.id)
    try:
        # Another process may have finished it between the look and the lock.
        record, link = (
            project.journal.runs.starting_with(record.id)[0],
            project.journal.links.of(record),
        )
        if record.status == "completed" and (link is None or link.is_settled):
            raise InvalidInput(
                f"Run {record.id} has completed, so there is nothing to resume.",
                f"`agentctl logs {record.id}` shows it.",
            )
        stored_plan, stored_options = project.journal.runs.stored(record)
        with decoding(record.id):
            plan = msgspec.json.decode(stored_plan, type=Plan)
            options = msgspec.json.decode(stored_options, type=Options)
        yield Run(project, record, plan, options, resumed=True)
    finally:
        lock.release()
