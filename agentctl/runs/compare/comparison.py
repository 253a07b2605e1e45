"""A comparison: its cases, with the answers that are on record and the gaps left to fill."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.core.model import Usage
from agentctl.journal.recorded import RecordedCall
from agentctl.models.choice import ModelChoice, choose_model
from agentctl.runs.compare.sides import Side, Sides, choose_sides, remote_refusal
from agentctl.runs.evidence.versions import Record, record_of
from agentctl.runs.project import Project

# Bounds the work for an agent that was given the same few prompts a million times.
_CALLS_LOOKED_AT = 1000

Winner = Literal["baseline", "candidate", "tie", "unclear", "unreadable"]
"""`unclear`: the two orders disagree. `unreadable`: one of them gave no verdict."""


@dataclass(frozen=True)
class Answer:
    text: str
    usage: Usage
    seconds: float
    error: str | None = None
    recorded: bool = False


@dataclass(frozen=True)
class Verdict:
    winner: Winner
    reasons: tuple[str, ...] = ()


@dataclass
class Case:
    source: RecordedCall
    answers: list[Answer | None]
    """The baseline's and the candidate's; None until it has been asked."""
    verdict: Verdict | None = None

    @property
    def pair(self) -> tuple[Answer, Answer] | None:
        """If both sides answered."""
        first, second = self.answers
        return (first, second) if first and second and not (first.error or second.error) else None

    @property
    def is_same(self) -> bool:
        return bool(self.pair and self.pair[0].text.strip() == self.pair[1].text.strip())


@dataclass
class Comparison:
    record: Record
    sides: Sides
    cases: list[Case]
    models: dict[str, ModelChoice]
    """Those that a side has to be replayed on."""
    judge: ModelChoice | None
    paid: list[Usage] = field(default_factory=list)
    stopped: str | None = None
    """Why some calls were not made."""

    @property
    def both(self) -> tuple[Side, Side]:
        return self.sides.baseline, self.sides.candidate

    @property
    def choices(self) -> list[ModelChoice]:
        return [*self.models.values(), *filter(None, [self.judge])]

    def gaps(self, case: Case) -> list[tuple[int, Side]]:
        return [(n, side) for n, side in enumerate(self.both) if case.answers[n] is None]


def prepare(
    project: Project,
    name: str,
    *,
    count: int,
    against: str | None = None,
    model: str | None = None,
    judge: str | None = None,
) -> Comparison:
    """Calls nothing."""
    record = record_of(project, name)
    if record.current is None:
        _refuse_if_broken(project, name)
    calls = project.journal.recorded.calls(record.id, _CALLS_LOOKED_AT)
    if not calls:
        was_called = any(version.tally.calls for version in record.versions)
        why = "its runs have been trimmed" if was_called else "it has not been called here"
        raise InvalidInput(
            f"There is no prompt of {record.name} to replay: {why}.",
            "Use it in a flow first, with `agentctl run`.",
        )
    sides = choose_sides(project, record, calls, against, model)
    both = sides.baseline, sides.candidate
    theirs = calls
    if sides.difference == "agent":
        theirs = project.journal.recorded.calls(sides.candidate.agent.id, _CALLS_LOOKED_AT)
    known = _on_record(calls, both[0]), _on_record(theirs, both[1])

    latest: dict[str, RecordedCall] = {}
    for call in calls:
        if call.prompt in known[0] or not both[0].agent.remote:
            latest.setdefault(call.prompt, call)
    if not latest:
        raise remote_refusal(both[0].agent)
    cases = [
        Case(call, [answers.get(call.prompt) for answers in known])
        for call in list(latest.values())[:count]
    ]
    judging = None if judge is None else _choose(project, judge, "--judge")
    comparison = Comparison(record, sides, cases, {}, judging)
    for ref in {side.model for case in cases for _, side in comparison.gaps(case)}:
        comparison.models[ref] = _choose(project, ref, f"which {record.name} ran on")
    return comparison


def _refuse_if_broken(project: Project, name: str) -> None:
    """An earlier version must not stand in for the very edit that is in question."""
    try:
        project.catalog().resolve(name)
    except AgentNotFound as error:
        if error.broken_file:
            raise


def _on_record(calls: Sequence[RecordedCall], side: Side) -> dict[str, Answer]:
    """By prompt, the latest. A failure is asked again: it may have been the provider's."""
    return {
        call.prompt: Answer(call.answer, call.usage, call.seconds, recorded=True)
        for call in reversed(calls)
        if (call.version, call.model, call.status) == (side.version.hash, side.model, "passed")
    }


def _choose(project: Project, name: str, reason: str) -> ModelChoice:
    settings, env = project.settings, project.model_env
    try:
        return choose_model(forced=name, requested=None, settings=settings, env=env)
    except InvalidInput as error:
        hint = error.hint
        if hint and "--model local" in hint:
            other = "--judge" if reason == "--judge" else "--against and --model for both sides"
            hint = f"{hint.partition(',')[0]}, or name another model with {other}."
        raise InvalidInput(error.message.replace("--model", reason), hint) from None
