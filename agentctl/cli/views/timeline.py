"""`logs --timeline`: a bar for each step on one time axis, and what dominated."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from rich.cells import cell_len
from rich.text import Text

from agentctl.cli import output
from agentctl.cli.views.figures import amount, duration, money, spending
from agentctl.cli.views.timeline_rows import Row, by_place, rows_of
from agentctl.journal.runs import RunRecord
from agentctl.runs.evidence.timeline import Activity, Timeline

N = TypeVar("N", int, float)

# Each has a sign of its own, so that colour is never needed.
_LOOKS: dict[Activity, tuple[str, str, str]] = {
    "work": ("█", "cyan", "working"),
    "failed": ("x", "red", "failed"),
    "unfinished": (">", "yellow", "unfinished"),
    "repair": ("r", "magenta", "repair"),
    "verdict": ("v", "blue", "verdict"),
    "person": ("?", "yellow", "waiting for a person"),
    "held": ("░", "dim", "waiting for rate, budget or provider"),
}
_GAP = "┊"
_IN_ASCII = str.maketrans("█░┊─…", "#.|-~")
_NARROWEST_BAR = 10
_WIDEST_NAME = 32
_ROOM_FOR_TOKENS = 70
_WORTH_A_WORD = 0.1


def timeline_json(timeline: Timeline) -> dict[str, Any]:
    return {
        "seconds": round(timeline.seconds, 3),
        "waitedForPeople": round(timeline.seconds_of("person"), 3),
        "waitedForLimits": round(timeline.seconds_of("held"), 3),
        "gaps": [
            {"at": round(gap.at, 3), "seconds": round(gap.seconds, 3), "after": gap.after}
            for gap in timeline.gaps
        ],
        "steps": list(_steps_json(timeline)),
    }


def _steps_json(timeline: Timeline) -> Iterator[dict[str, Any]]:
    total = timeline.usage.cost
    for step in timeline.steps:
        row = Row(step.key, step.label, [step])
        cost = row.usage.cost if row.usage else 0.0
        yield {
            "key": step.key,
            "label": step.label,
            "status": step.status,
            "attempts": step.attempts,
            "verdict": step.verdict,
            "start": round(step.start, 3),
            "seconds": round(row.seconds, 3),
            "timeShare": round(row.seconds / timeline.seconds, 4) if timeline.seconds else None,
            "inputTokens": row.usage.input_tokens if row.usage else 0,
            "outputTokens": row.usage.output_tokens if row.usage else 0,
            "cost": cost,
            "costShare": round(cost / total, 4) if total and cost is not None else None,
            "spans": [
                {"activity": s.activity, "start": round(s.start, 3), "end": round(s.end, 3)}
                for s in step.spans
            ],
        }


def show_timeline(run: RunRecord, timeline: Timeline) -> None:
    out = output.console()
    for line in timeline_lines(run, timeline, out.width):
        if out.options.ascii_only:
            line.plain = line.plain.translate(_IN_ASCII)
        out.print(line)


def timeline_lines(run: RunRecord, timeline: Timeline, width: int) -> Iterator[Text]:
    yield Text(output.one_line(f"Run {run.id} of {run.flow}: {run.status}"))
    if not timeline.steps:
        yield Text("No step is on record.")
        return
    yield Text()
    yield from _chart(timeline, width)
    yield Text()
    yield from map(Text, _conclusions(timeline))


def _chart(timeline: Timeline, width: int) -> Iterator[Text]:
    rows = rows_of(timeline.steps)
    names = [output.one_line(f"{row.key} {row.label}") for row in rows]
    heading, *figures = _figures(rows, timeline, with_tokens=width >= _ROOM_FOR_TOKENS)
    room = width - len(heading) - 2
    name_width = max(min(max(map(cell_len, names)), _WIDEST_NAME, room // 2), len("STEP"))
    cells = max(room - name_width, _NARROWEST_BAR)
    gaps = {_cell(gap.at, timeline, cells) for gap in timeline.gaps}

    axis = _axis(timeline, cells, gaps)
    yield Text(f"{'STEP':{name_width}} {axis} {heading}", "bold")
    drawn: set[Activity | None] = set()
    for row, name, numbers in zip(rows, names, figures, strict=True):
        line = Text(name)
        line.truncate(name_width, overflow="ellipsis", pad=True)
        line.append(" ")
        bar = _bar(row, timeline, cells)
        drawn.update(bar)
        for cell, activity in enumerate(bar):
            look = _LOOKS[activity][:2] if activity else (_GAP if cell in gaps else " ", "dim")
            line.append(*look)
        yield line.append(f" {numbers}".rstrip())
        if note := row.note:
            yield Text(f"  {note}", "dim")
    if drawn - {"work", None} or gaps:
        looks = [look for activity, look in _LOOKS.items() if activity in drawn]
        yield Text()
        yield from _legend(looks + [(_GAP, "dim", "resumed")] * bool(gaps), width)


def _legend(looks: Sequence[tuple[str, str, str]], width: int) -> Iterator[Text]:
    line = Text()
    for sign, style, meaning in looks:
        entry = Text.assemble((sign, style), f" {meaning}")
        if line and len(line) + len(entry) + 2 > width:
            yield line
            line = Text()
        line = Text("  ").join([line, entry]) if line else entry
    yield line


def _figures(rows: Sequence[Row], timeline: Timeline, *, with_tokens: bool) -> list[str]:
    total = timeline.usage
    tokens = total.input_tokens + total.output_tokens
    columns = [
        ["TIME", *(duration(row.seconds) for row in rows)],
        ["%", *(_share(row.seconds, timeline.seconds) for row in rows)],
    ]
    # Without a known sum of money, the share is that of the tokens.
    if tokens and (with_tokens or not total.cost):
        columns.append(["TOKENS", *(amount(row.tokens) if row.tokens else "" for row in rows)])
        if not total.cost:
            columns.append(["%", *(_share(r.tokens, tokens) if r.tokens else "" for r in rows)])
    if any(row.usage for row in rows) and (with_tokens or total.cost):
        columns.append(["COST", *(money(row.usage.cost) if row.usage else "" for row in rows)])
        if total.cost:
            columns.append(["%", *(_share(r.cost, total.cost) if r.cost else "" for r in rows)])
    widths = [max(map(len, column)) for column in columns]
    return [" ".join(map(str.rjust, cells, widths)) for cells in zip(*columns, strict=True)]


def _share(part: float, whole: float) -> str:
    if not whole:
        return ""
    return "<1%" if 0 < part / whole < 0.005 else f"{part / whole:.0%}"


def _cell(seconds: float, timeline: Timeline, cells: int) -> int:
    return min(int(seconds / (timeline.seconds or 1) * cells), cells - 1)


def _axis(timeline: Timeline, cells: int, gaps: set[int]) -> str:
    end = duration(timeline.seconds)
    return "0" + "".join(_GAP if c in gaps else "─" for c in range(1, cells - len(end))) + end


def _bar(row: Row, timeline: Timeline, cells: int) -> list[Activity | None]:
    """A cell shows what filled most of it. A span has the cells whose middle it covers."""
    scale = cells / max(timeline.seconds, 1e-6)
    filled: list[Counter[Activity]] = [Counter() for _ in range(cells)]
    for span in row.spans:
        first, last = round(span.start * scale), round(span.end * scale)
        middle = _cell((span.start + span.end) / 2, timeline, cells)
        for cell in range(first, last) or [middle]:
            filled[cell][span.activity] += round(min((span.end - span.start) * scale, 1) * 1e6)
    if not row.spans:
        step = row.steps[0]
        filled[_cell(step.start, timeline, cells)][
            "failed" if step.status == "failed" else "work"
        ] = 1
    return [counts.most_common(1)[0][0] if counts else None for counts in filled]


def _conclusions(timeline: Timeline) -> Iterator[str]:
    total, places = timeline.usage, by_place(timeline.steps)
    tokens = total.input_tokens + total.output_tokens
    spent = f", {spending(tokens, total.cost)}" if tokens or total.cost is None else ""
    yield f"In all {duration(timeline.seconds)}{spent}."
    if any(step.uncounted for step in timeline.steps):
        yield "What a request that has not returned costs is not in that."
    if gaps := timeline.gaps:
        stood = gaps[0].after if len(gaps) == 1 else f"still {len(gaps)} times,"
        away = duration(sum(gap.seconds for gap in gaps))
        yield f"It also stood {stood} for {away}, which the axis leaves out."

    def of_the_time(seconds: float) -> str:
        return f"{duration(seconds)} ({_share(seconds, timeline.seconds)})"

    lost = {
        "waiting for people": timeline.seconds_of("person"),
        _LOOKS["held"][2]: timeline.seconds_of("held"),
        "in failed attempts": timeline.seconds_of("failed"),
        "outside any step": timeline.seconds - timeline.seconds_of(),
    }
    enough = timeline.seconds * _WORTH_A_WORD
    if parts := [f"{of_the_time(s)} {what}" for what, s in lost.items() if s > max(enough, 0.1)]:
        yield f"It spent {', '.join(parts)}."
    yield from _most("time", places, lambda row: row.seconds, timeline.seconds, duration)
    if total.cost:
        yield from _most("money", places, lambda row: row.cost, total.cost, money)
    else:
        yield from _most("tokens", places, lambda row: row.tokens, tokens, amount)


def _most(
    what: str, rows: Sequence[Row], size: Callable[[Row], N], whole: N, show: Callable[[N], str]
) -> Iterator[str]:
    row = max(rows, key=size)
    if size(row) > whole * _WORTH_A_WORD:
        yield f"Most {what}: {_name(row)}, {show(size(row))} ({_share(size(row), whole)})."
    elif size(row):
        yield f"No step took more than {_WORTH_A_WORD:.0%} of the {what}."


def _name(row: Row) -> str:
    times = f", {len(row.steps):,} times" * (len(row.steps) > 1)
    return f"{output.one_line(row.label, 40, mark='…')} (step {row.key}{times})"
