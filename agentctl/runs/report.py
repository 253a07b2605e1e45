"""A run's result, as `run --json` prints it and `run_flow` returns it."""

from typing import TypedDict

from agentctl.core.events import Matter, RunStatus, StepStatus
from agentctl.flow.interpreter import Ending
from agentctl.journal.calls import Tally
from agentctl.runs.cleanup import Cleaned
from agentctl.runs.run import Run
from agentctl.runs.stats import Spending, spending_of


class StepResult(Spending):
    key: str
    agent: str
    var: str | None
    status: StepStatus
    output: str
    error: str | None


class Waiting(TypedDict):
    id: str
    kind: Matter
    name: str
    question: str
    options: list[str]
    rule: str | None


class RunResult(Spending):
    run: str
    status: RunStatus
    output: str
    error: str | None
    variables: dict[str, str]
    steps: list[StepResult]
    waiting: list[Waiting]
    promoted: list[str]
    cleaned: list[str]
    cleanedFiles: list[str]
    kept: list[str]


def run_result(run: Run, ending: Ending, promoted: list[str], cleaned: Cleaned) -> RunResult:
    calls = run.project.journal.calls
    by_key = calls.of_run_by_key(run.record.number)
    return {
        "run": run.record.id,
        "status": ending.status,
        "output": ending.output,
        "error": ending.error,
        "variables": ending.variables,
        "steps": [
            {
                "key": step.key,
                "agent": step.agent or step.label,
                "var": step.var,
                "status": "failed" if step.failed else step.outcome.status,
                "output": step.outcome.output,
                "error": step.outcome.error,
                **spending_of(by_key.get(step.key, Tally())),
            }
            for step in ending.steps
        ],
        "waiting": [
            {
                "id": a.key,
                "kind": a.kind,
                "name": a.name,
                "question": a.question,
                "options": list(a.options),
                "rule": a.rule,
            }
            for a in run.waiting
        ],
        **spending_of(calls.of_run(run.record.number)),
        "promoted": promoted,
        "cleaned": cleaned.names,
        "cleanedFiles": cleaned.files,
        "kept": list(cleaned.kept),
    }
