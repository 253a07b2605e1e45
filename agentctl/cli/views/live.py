"""The live view: the flow as a tree, with each step's state, time, tokens and latest output."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import msgspec
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from agentctl.cli.output import console, one_line
from agentctl.cli.views.drawing import Drawing
from agentctl.cli.views.lane_progress import BusyTime, each_place, lane_of
from agentctl.cli.views.numbers import format_cost, format_count, format_duration
from agentctl.cli.views.progress_lines import (
    format_agent_choice,
    format_compaction,
    format_stall,
    format_tool_call,
    format_worktree,
    show_notice,
)
from agentctl.core import events
from agentctl.core.events import Event
from agentctl.core.subagents import is_child, owning_step, parent_key, subagent_name
from agentctl.core.todos import Todo, todos_in
from agentctl.flow import plan
from agentctl.flow.outline import OutlineRow, outline, static_key

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MARKS = {
    "": ("○", "dim"),
    "passed": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("–", "dim"),
    "waiting": ("?", "yellow"),
    "stopped": ("■", "yellow"),
}
_TODO_MARKS = {"pending": ("☐", ""), "in_progress": ("▸", "cyan"), "completed": ("☑", "dim")}
_MAX_FINAL_ROWS = 200
_MAX_TODO_ROWS = 8


class _RowState(msgspec.Struct):
    """The state of one row, summed over its loop passes and `each` elements."""

    status: str = ""
    running: dict[str, float] = {}
    keys: set[str] = set()
    each: str = ""
    """The place of the innermost `each` around it."""
    lanes_done: set[str] = set()
    seconds: float = 0.0
    """Outside an `each`. Inside one, lanes overlap, and their time is in `busy`."""
    busy: BusyTime = msgspec.field(default_factory=BusyTime)
    tokens: int = 0
    cost: float = 0.0
    latest: str = ""
    stalls: dict[str, events.StepStalled] = {}
    """By key, the long waits that are going on."""
    taken: set[int] | None = None
    children: dict[str, "_RowState"] = {}
    """By name, the agents that it has delegated to."""
    todos: list[Todo] = []
    """The latest list of a step that has not passed."""


class LiveView:
    """An event listener that redraws the flow's tree on a terminal."""

    def __init__(self, flow: plan.Plan) -> None:
        self._rows = outline(flow)
        self._row_index = {row.place: index for index, row in enumerate(self._rows)}
        self._states: dict[str, _RowState] = defaultdict(_RowState)
        self._child_states: dict[str, _RowState] = {}
        self._elements: Counter[str] = Counter()
        """By the place of an `each`, the length of its lists so far."""
        self._started_eaches: set[str] = set()
        self._focus = 0
        self._final = False
        self.drawing = Drawing(self)

    @contextmanager
    def display(self) -> Iterator[None]:
        """Draw the tree, and leave its final state on the screen."""
        try:
            with self.drawing.shown():
                yield
        finally:
            self._final = True
            console(stderr=True).print(self)

    def __call__(self, event: Event) -> None:
        if isinstance(event, events.Notice):
            show_notice(event)
        elif isinstance(event, events.AgentChosen) and event.callers:
            self._add_child(event.key, subagent_name(event.agent))
        elif isinstance(event, events.AgentChosen):
            text = f"Step {event.key}: auto: {format_agent_choice(event)}"
            show_notice(events.Notice(text, event.weak))
        elif isinstance(event, events.WorktreeChanged):
            if event.state != "snapshot":
                _apply_worktree(self._state_for(event.key), event)
        elif isinstance(event, events.EachStarted):
            self._add_elements(event)
        elif isinstance(event, events.StepStalled):
            _apply_stall(self._state_for(event.key), event)
        elif not isinstance(
            event, events.RunStarted | events.RunEnded | events.Undone | events.FilesChanged
        ):
            self._focus = self._row_index.get(static_key(event.key), self._focus)
            if is_child(event.key) and isinstance(event, events.StepStarted | events.StepFinished):
                self._add_child(event.key, event.label)
            _apply_event(self._state_for(event.key), event)

    def _add_elements(self, event: events.EachStarted) -> None:
        if event.key not in self._started_eaches:
            self._started_eaches.add(event.key)
            self._elements[static_key(event.key)] += event.elements

    def _add_child(self, key: str, name: str) -> None:
        caller = self._state_for(parent_key(key))
        self._child_states[key] = caller.children.setdefault(name, _RowState())
        if caller.running:
            caller.latest = f"Agent {name}"

    def _state_for(self, key: str) -> _RowState:
        if is_child(key):
            return self._child_states.get(owning_step(key)) or _RowState()
        state = self._states[static_key(key)]
        state.each = state.each or each_place(key)
        return state

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> RenderResult:
        room = _MAX_FINAL_ROWS if self._final else max(options.size.height - 4, 3)
        first = max(0, min(self._focus - room // 2, len(self._rows) - room))
        rows = self._rows[first : first + room]
        widest = max((len(row.guide) + self._title_width(row) for row in rows), default=0)
        width = min(widest + 2, max(options.max_width * 11 // 20, 16))
        if first:
            yield Text(f"  … {first:,} above", "dim")
        for line in self._render_rows(rows, width, room - len(rows)):
            line.truncate(options.max_width, overflow="ellipsis")
            line.rstrip()
            yield line
        if below := len(self._rows) - first - len(rows):
            yield Text(f"  … {below:,} below", "dim")

    def _title_width(self, row: OutlineRow) -> int:
        state = self._states.get(row.place)
        return max(len(row.title), _children_width(state) if state else 0)

    def _render_rows(self, rows: list[OutlineRow], width: int, spare: int) -> Iterator[Text]:
        """Each row, and below it its children and its to-do list, as far as `spare` lines allow."""
        for row in rows:
            yield self._render_row(row, width)
            state = self._states.get(row.place) if row.branch is None else None
            children = self._render_children(state, " " * len(row.guide), width) if state else ()
            for line in islice(children, spare):
                spare -= 1
                yield line
            todos = state.todos if state else []
            count = min(len(todos), _MAX_TODO_ROWS, spare)
            spare -= count
            done = next(
                (n for n, todo in enumerate(todos) if todo.status != "completed"), len(todos)
            )
            for todo in todos[min(done, len(todos) - count) :][:count]:
                mark, style = _TODO_MARKS[todo.status]
                yield Text(
                    f"{' ' * len(row.guide)}  {mark} {one_line(todo.title)}", style, no_wrap=True
                )

    def _render_children(self, state: _RowState, indent: str, width: int) -> Iterator[Text]:
        for name, child in tuple(state.children.items()):
            line = Text.assemble((f"{indent}  ↳ ", "dim"), no_wrap=True)
            yield self._render_step(line, one_line(name), child, width)
            yield from self._render_children(child, f"{indent}    ", width)

    def _render_row(self, row: OutlineRow, width: int) -> Text:
        state = self._states.get(row.place) or _RowState()
        line = Text.assemble((row.guide, "dim"), no_wrap=True)
        title = one_line(row.title)
        if row.branch is not None:
            untaken = state.taken is not None and row.branch not in state.taken
            return line.append(f"{title}{' (not taken)' * untaken}", "dim" if untaken else "italic")
        asks = isinstance(row.node, plan.Checkpoint) and row.node.stops
        if not (asks or isinstance(row.node, plan.Step | plan.Worktree)):
            return line.append(title, "dim")
        return self._render_step(line, title, state, width)

    def _render_step(self, line: Text, title: str, state: _RowState, width: int) -> Text:
        # The drawing thread must not iterate over what the run is changing.
        starts = tuple(state.running.values())
        if state.status == "waiting":
            line.append(*_MARKS["waiting"])
        elif starts and not self._final:
            line.append(_SPINNER[int(time.time() * 8) % len(_SPINNER)], "cyan")
        else:
            line.append(*_MARKS["stopped" if starts else state.status])
        line.append(f" {title}", "" if state.status or starts else "dim")
        line.truncate(width, overflow="ellipsis", pad=True)
        seconds = state.seconds + state.busy.seconds(starts, time.time())
        numbers = (
            f"{format_duration(seconds) if state.keys or starts else '':>6}",
            f"{format_count(state.tokens)} tok" if state.tokens else "",
            format_cost(state.cost) if state.cost else "",
            self._format_progress(state),
        )
        line.append(f" {'  '.join(filter(None, numbers))}  ")
        if (stalls := tuple(state.stalls.values())) and not self._final:
            waited = stalls[0].seconds + time.time() - stalls[0].time
            return line.append(one_line(format_stall(stalls[0].text, waited)), "yellow")
        return line.append(one_line(state.latest), "red" if state.status == "failed" else "dim")

    def _format_progress(self, state: _RowState) -> str:
        if elements := self._elements[state.each]:
            return f"{len(state.lanes_done):,}/{elements:,}"
        return f"×{len(state.keys)}" if len(state.keys) > 1 else ""


def _children_width(state: _RowState) -> int:
    children = tuple(state.children.items())
    return max((4 + max(len(name), _children_width(child)) for name, child in children), default=0)


def _apply_event(state: _RowState, event: Event) -> None:
    match event:
        case events.StepStarted():
            state.running[event.key], state.status = event.time, ""
        case events.StepText():
            state.latest = event.text.rstrip().rpartition("\n")[2][-60:] or state.latest
        case events.ToolIntended():
            state.latest = event.label
        case events.TurnFinished() if event.turn.compaction:
            state.latest = format_compaction(event.turn.compaction)
        case events.ToolCalled():
            _apply_tool_call(state, event)
        case events.StepFinished():
            _apply_finish(state, event)
        case events.StepRevised():
            state.lanes_done.add(lane_of(event.key))
            _apply_outcome(state, event.outcome)
        case events.Decided():
            state.taken = (state.taken or set()) | set(event.taken)
        case events.Asked():
            state.status = "waiting"
        case events.Answered():
            _apply_answer(state, event)


def _apply_answer(state: _RowState, event: events.Answered) -> None:
    if event.kind in ("permission", "question"):
        state.status = ""
        return
    is_refusal = event.reply.action in ("reject", "abort") or (
        event.kind == "judgement" and event.reply.text == "FAILED"
    )
    status = "passed" if event.reply.action == "approve" else "skipped"
    state.status = "failed" if is_refusal else status
    if event.kind == "checkpoint":
        state.lanes_done.add(lane_of(event.key))
        state.latest = event.reply.text or event.reply.action


def _apply_stall(state: _RowState, event: events.StepStalled) -> None:
    if event.text:
        state.stalls[event.key] = event
    else:
        state.stalls.pop(event.key, None)


def _apply_tool_call(state: _RowState, event: events.ToolCalled) -> None:
    state.latest = format_tool_call(event)
    if event.ok and (todos := todos_in(event.tool, event.arguments)) is not None:
        state.todos = todos


def _apply_worktree(state: _RowState, event: events.WorktreeChanged) -> None:
    ending = format_worktree(event)
    if owning_step(event.key) != event.key:
        # The row is that of an isolated step, and shows only what went wrong.
        if event.error and ending:
            state.status, state.latest = "failed", f"worktree {ending}"
    elif not ending:
        state.running.setdefault(event.key, event.time)
    else:
        _add_time(
            state, event.key, event.time, event.time - state.running.get(event.key, event.time)
        )
        state.keys.add(event.key)
        state.lanes_done.add(lane_of(event.key))
        # One lane's failure is not hidden by the lanes that end after it.
        if state.status != "failed" or "/" not in event.key:
            status = "passed" if event.state == "merged" else "skipped"
            state.status, state.latest = "failed" if event.error else status, ending


def _add_time(state: _RowState, key: str, end: float, seconds: float) -> None:
    start = state.running.pop(key, end - seconds)
    if lane_of(key):
        state.busy.add(start, end)
    else:
        state.seconds += seconds


def _apply_finish(state: _RowState, event: events.StepFinished) -> None:
    _add_time(state, event.key, event.time, event.seconds)
    state.stalls.pop(event.key, None)
    if event.usage:
        state.tokens += event.usage.tokens
        state.cost += event.usage.cost or 0
    if event.purpose != "judge":
        state.keys.add(owning_step(event.key))
        state.lanes_done.add(lane_of(event.key))
        _apply_outcome(state, event.outcome)
    elif event.judgement and event.judgement.choice == 1:
        state.status, state.latest = "failed", f"verdict: failed. {event.judgement.reason[:200]}"


def _apply_outcome(state: _RowState, outcome: events.Outcome) -> None:
    state.status = outcome.status
    if outcome.status == "passed":
        state.todos = []
    state.latest = (outcome.error or outcome.output)[:1000].strip().partition("\n")[0]
