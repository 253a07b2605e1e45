"""Creates a run in the journal, or reopens one, under the run's lock."""

import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from agentctl.core.errors import InvalidInput
from agentctl.core.events import Asked, Event
from agentctl.flow.plan import Plan
from agentctl.journal.errors import translate_decode_errors
from agentctl.journal.runs import RunRecord
from agentctl.library.temp_agents import write_definitions
from agentctl.library.usage import sync_usage_counts
from agentctl.library.versions import save_versions
from agentctl.project import locks
from agentctl.project.model_selection import ModelAssignments
from agentctl.project.project import Project
from agentctl.project.provenance import Provenance
from agentctl.project.secrets import Secrets
from agentctl.project.transaction import WorkspaceTransaction
from agentctl.runs.foreign import agent_without_grants, events_without_grants, without_grants
from agentctl.runs.options import RunOptions
from agentctl.runs.replay import ReplayState
from agentctl.runs.stored import stored_options, stored_plan


class Run(msgspec.Struct):
    """A stored run with its Plan and options. It exists only while its lock is held."""

    project: Project
    record: RunRecord
    plan: Plan
    options: RunOptions
    resumed: bool
    warnings: list[str] = []
    waiting: list[Asked] = []
    is_foreign: bool = False
    """It is resumed from an untrusted journal, so what is stored there grants nothing."""

    @property
    def scratch_dir(self) -> Path:
        return locks.scratch_dir(self.project, self.record.id)

    def history(self) -> Iterator[Event]:
        events = self.project.journal.runs.events(self.record)
        return events_without_grants(events) if self.is_foreign else events

    def replay_state(self, secrets: Secrets) -> ReplayState:
        with translate_decode_errors(self.record.id):
            return ReplayState(self.history(), secrets, self.scratch_dir)

    def store_options(self) -> None:
        if self.is_foreign:
            return  # The stored ones are kept for when the user trusts them.
        self.project.journal.runs.store_options(self.record, msgspec.json.encode(self.options))


def is_run_id(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{8}", text) is not None


def new_run_id() -> str:
    return uuid.uuid4().hex[:8]


def create_run_record(
    transaction: WorkspaceTransaction, run: str, plan: Plan, options: RunOptions, began: float
) -> RunRecord:
    save_versions(transaction.journal, plan.agents)
    temp_agents = (agent.name for agent in plan.agents if agent.kind == "temp")
    encode = msgspec.json.encode
    return transaction.journal.runs.create(
        run, plan.file, began, encode(plan), encode(options), temp_agents
    )


@contextmanager
def start_run(
    project: Project, plan: Plan, models: ModelAssignments, options: RunOptions
) -> Iterator[Run]:
    options.models = {name: choice.ref for name, choice in models.items()}
    sync_usage_counts(project)
    run_id = new_run_id()
    lock = locks.acquire_run_lock(project, run_id)
    try:
        with project.transaction() as transaction:
            record = create_run_record(transaction, run_id, plan, options, time.time())
            warnings = write_definitions(transaction, plan)
        yield Run(project, record, plan, options, resumed=False, warnings=warnings)
    finally:
        lock.release()


@contextmanager
def reopen_run(project: Project, record: RunRecord) -> Iterator[Run]:
    lock = locks.acquire_run_lock(project, record.id)
    try:
        # Another process may have finished it between the lookup and the lock.
        record, link = (
            project.journal.runs.find_by_prefix(record.id)[0],
            project.journal.temporal_links.latest(record),
        )
        is_awaited = record in project.journal.runs.awaiting_promotion()
        if record.status == "completed" and (link is None or link.is_finalized) and not is_awaited:
            raise InvalidInput(
                f"Run {record.id} has completed, so there is nothing to resume.",
                f"`agentctl logs {record.id}` shows it.",
            )
        plan, options = stored_plan(project, record), stored_options(project, record)
        is_foreign = Provenance(project.workspace).is_journal_foreign
        if is_foreign:
            options = without_grants(options, project.settings)
            plan.agents = list(map(agent_without_grants, plan.agents))
        warnings = options.drop_redirected_dirs()
        yield Run(
            project, record, plan, options, resumed=True, warnings=warnings, is_foreign=is_foreign
        )
    finally:
        lock.release()
