"""Runs a flow once for a trial, with the runner of `agentctl run` and a journal in memory."""

import asyncio
import time
from contextlib import closing
from pathlib import Path

import msgspec

from agentctl.core.errors import BudgetExceeded
from agentctl.core.events import Outcome
from agentctl.core.raw_bytes import replace_bytes
from agentctl.features.evals.checks import Unscored
from agentctl.project.model_selection import ModelAssignments
from agentctl.project.parameters import PreparedFlow
from agentctl.project.project import Project
from agentctl.runs.event_bus import Listener
from agentctl.runs.options import RunOptions
from agentctl.runs.run import Run, new_run_id
from agentctl.runs.runner import FlowRunner, Isolation


class FlowHalted(Unscored):
    """Every further trial of the flow would meet the same error."""


class _TrialRun(Run, kw_only=True):
    run_dir: Path

    @property
    def scratch_dir(self) -> Path:
        return self.run_dir


async def run_flow_trial(
    project: Project,
    flow: PreparedFlow,
    models: ModelAssignments,
    options: RunOptions,
    isolation: Isolation,
    run_dir: Path,
    listener: Listener,
) -> Outcome:
    """The flow's output. Raises `BudgetExceeded`, or `Unscored` if it waits for a person."""
    await asyncio.to_thread(run_dir.mkdir)
    with closing(project.with_scratch_journal()) as scratch:
        stored = msgspec.json.encode(flow.plan), msgspec.json.encode(options)
        record = scratch.journal.runs.create(new_run_id(), flow.plan.file, time.time(), *stored, ())
        options.models = {name: choice.ref for name, choice in models.items()}
        run = _TrialRun(scratch, record, flow.plan, options, resumed=False, run_dir=run_dir)
        runner = FlowRunner(run, dict(models), flow.secrets, [listener], isolation=isolation)
        outcome = await runner.run_isolated()
    if outcome.status == "interrupted":
        raise asyncio.CancelledError
    if runner.halt_reason:
        raise FlowHalted(runner.halt_reason)
    if outcome.status == "paused":
        for asked in run.waiting:
            if asked.kind == "budget":
                raise BudgetExceeded(asked.question, asked.rule or "")
        questions = " ".join(asked.question for asked in run.waiting)
        raise Unscored(f"The flow waits for a person. {questions}")
    output = replace_bytes(outcome.output)
    if outcome.exit_code:
        error = outcome.error or f"the flow exited with {outcome.exit_code}"
        return Outcome("failed", output, error)
    return Outcome("passed", output)
