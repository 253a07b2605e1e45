"""A timeline's steps as the few rows that a screen can hold."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from agentctl.cli.views.figures import duration
from agentctl.core.model import Usage
from agentctl.runs.evidence.timeline import Span, Step, covered

MOST_ROWS = 24

_ELEMENT = re.compile(r"\.\d+/")
_PASS = re.compile(r"#\d+")
_UNREMARKABLE = ("passed", "approve")
_WORDS = {
    "unfinished": "did not finish",
    "reject": "rejected",
    "skip": "skipped",
    "abort": "aborted",
    "edit": "edited",
    "repeat": "repeated a step",
    "jump": "jumped",
}


@dataclass
class Row:
    key: str
    label: str
    steps: Sequence[Step]

    @cached_property
    def spans(self) -> list[Span]:
        return [span for step in self.steps for span in step.spans]

    @cached_property
    def seconds(self) -> float:
        return covered(self.spans)

    @cached_property
    def usage(self) -> Usage | None:
        """None if it called no model."""
        usages = [usage for step in self.steps for usage in step.usages]
        if usages:
            return Usage.total(usages)
        return Usage() if any(step.uncounted for step in self.steps) else None

    @property
    def tokens(self) -> int:
        return self.usage.input_tokens + self.usage.output_tokens if self.usage else 0

    @property
    def cost(self) -> float:
        """What is known of it."""
        return self.usage.cost or 0.0 if self.usage else 0.0

    @property
    def note(self) -> str:
        if len(self.steps) == 1:
            [step] = self.steps
            return ", ".join([f"{step.attempts} attempts"] * (step.attempts > 1) + _remarks(step))
        counts = Counter(remark for step in self.steps for remark in _remarks(step))
        counts["retried"] = sum(step.attempts > 1 for step in self.steps)
        slowest = max(self.steps, key=lambda step: covered(step.spans))
        return ", ".join(
            [
                f"{len(self.steps):,} steps",
                *(f"{count:,} {remark}" for remark, count in counts.items() if count),
                f"slowest {slowest.key} ({duration(covered(slowest.spans))})",
            ]
        )


def _remarks(step: Step) -> list[str]:
    remarks = ["repaired"] * any(span.activity == "repair" for span in step.spans)
    if step.status not in _UNREMARKABLE:
        remarks.append(_WORDS.get(step.status, step.status))
    if step.verdict not in (None, "passed"):
        remarks.append(f"judged {step.verdict}")
    return remarks


def by_place(steps: Sequence[Step]) -> list[Row]:
    """A row for each step of the flow, with all its passes and `each` elements."""
    places: dict[str, list[Step]] = {}
    for step in steps:
        places.setdefault(_PASS.sub("", _ELEMENT.sub(".*/", step.key)), []).append(step)
    return [
        Row(place if len(same) > 1 else same[0].key, same[0].label, same)
        for place, same in places.items()
    ]


def rows_of(steps: Sequence[Step]) -> list[Row]:
    """Only as much is folded as must be."""
    places = by_place(steps)
    if len(places) > MOST_ROWS:
        return list(_heaviest_and_the_rest(places))
    room, rows = MOST_ROWS - len(places), []
    for place in sorted(places, key=lambda row: len(row.steps)):
        room -= len(place.steps) - 1
        rows += [Row(s.key, s.label, [s]) for s in place.steps] if room >= 0 else [place]
    order = {step.key: index for index, step in enumerate(steps)}
    return sorted(rows, key=lambda row: order[row.steps[0].key])


def _heaviest_and_the_rest(rows: Sequence[Row]) -> Iterator[Row]:
    # Each row that is kept may part the rest once more.
    each = (MOST_ROWS - 1) // 6
    slow = sorted(rows, key=lambda row: -row.seconds)
    dear = sorted((row for row in rows if row.tokens), key=lambda row: (-row.cost, -row.tokens))
    odd = [row for row in rows if any(step.status not in _UNREMARKABLE for step in row.steps)]
    kept = {row.key for row in (*slow[:each], *dear[:each], *odd[-each:])}
    for is_kept, group in groupby(rows, lambda row: row.key in kept):
        stretch = list(group)
        if is_kept or len(stretch) == 1:
            yield from stretch
        else:
            steps = [step for row in stretch for step in row.steps]
            yield Row(f"{stretch[0].key}-{stretch[-1].key}", "", steps)
