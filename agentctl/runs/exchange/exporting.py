"""Writes agents into another tool's project folder, and tells which exports are out of date."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from agentctl.catalog.agent_file import parse_agent, read_agent_text
from agentctl.catalog.catalog import Catalog
from agentctl.catalog.export_mark import digest_of, is_unedited, read_mark, with_mark, without_mark
from agentctl.catalog.formats.dialects import DIALECTS, Dialect
from agentctl.catalog.formats.format import Format
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentNotFound, InvalidInput
from agentctl.runs.changes import Change
from agentctl.runs.exchange.finding import explained
from agentctl.runs.project import Project

State = Literal["current", "missing", "stale", "edited", "foreign", "orphaned", "failed"]
Action = Literal["written", "removed", "refused", "none"]

_NAME_LINE = re.compile(r"""^name *[:=] *["']?([^\s"']+)["']?\s*$""", re.MULTILINE)


@dataclass(frozen=True)
class ExportOptions:
    force: bool = False
    prune: bool = False
    writes: bool = True


@dataclass(frozen=True)
class Export:
    agent_id: str
    path: Path | None
    state: State
    """As it was found."""
    action: Action = "none"
    notes: list[str] = field(default_factory=list)
    before: bytes | None = None
    after: bytes | None = None
    backup: Path | None = None


def export_agents(
    project: Project, names: Sequence[str], to: Format, options: ExportOptions
) -> list[Export]:
    exports = _Planner(project, project.catalog(), DIALECTS[to], options).plan(names)
    if not options.writes or all(each.action in ("none", "refused") for each in exports):
        return exports
    with project.changing() as change:
        exports = _Planner(project, change.catalog, DIALECTS[to], options).plan(names)
        return [_carry_out(change, each, to) for each in exports]


class _Planner:
    def __init__(
        self, project: Project, catalog: Catalog, dialect: Dialect, options: ExportOptions
    ) -> None:
        self._project = project
        self._catalog = catalog
        self._dialect = dialect
        self._options = options
        self._folder = project.workspace.root / dialect.folder
        paths = sorted(self._folder.rglob(f"*{Path('x' + dialect.suffix).suffix}"))
        self._files = {path: path.read_bytes() for path in paths if path.is_file()}
        marks = {path: read_mark(_text(content)) for path, content in self._files.items()}
        self._marks = {path: mark.agent_id for path, mark in marks.items() if mark}
        self._in_place = {mark.agent_id for mark in marks.values() if mark and mark.in_place}
        self._declared = {
            found[1]: path
            for path, content in self._files.items()
            if path not in self._marks and (found := _NAME_LINE.search(_text(content)))
        }

    def plan(self, names: Sequence[str]) -> list[Export]:
        if names:
            agents = [self._project.resolve(name, self._catalog).agent for name in names]
            failures: list[Export] = []
        else:
            agents, failures = self._everything()
        exports = [self._export(agent) for agent in {a.path: a for a in agents}.values()]
        counts = Counter(str(each.path).casefold() for each in exports if each.path)
        clash = "another agent would get the same file; rename one of them"
        exports = [
            Export(each.agent_id, each.path, "failed", "refused", [clash])
            if counts[str(each.path).casefold()] > 1
            else each
            for each in exports
        ]
        exports += failures
        return exports if names else [*exports, *self._orphans(exports)]

    def _everything(self) -> tuple[list[AgentSpec], list[Export]]:
        """The permanent agents, and any other that has been exported before."""
        agents = [agent for agent in self._catalog.agents() if agent.kind == "permanent"]
        failures = []
        for agent_id in sorted({*self._marks.values()} - {agent.id for agent in agents}):
            try:
                agent = self._catalog.resolve(agent_id).agent
            except InvalidInput as error:
                if not isinstance(error, AgentNotFound) or error.broken_file:
                    failures.append(Export(agent_id, None, "failed", "refused", [explained(error)]))
                continue
            # With its agent gone, the name may lead to the export itself, or to a personal agent.
            is_stand_in = agent.kind == "claude" and agent_id not in self._in_place
            if not (is_stand_in or agent.remote) and Path(agent.path or "") not in self._marks:
                agents.append(agent)
        return agents, failures

    def _export(self, agent: AgentSpec) -> Export:
        if agent.remote:
            why = "it is a remote agent, whose prompt stays on its own machine"
            return Export(agent.id, None, "failed", "refused", [why])
        source = Path(agent.path or "")
        try:
            text = without_mark(read_agent_text(source))
            rendering = self._dialect.render(parse_agent(text, default_name=agent.name), text)
        except InvalidInput as error:
            return Export(agent.id, None, "failed", "refused", [explained(error)])
        if Path(os.path.realpath(source)).is_relative_to(os.path.realpath(self._folder)):
            return Export(agent.id, source, "current", notes=["its own file is in that folder"])
        path = self._folder / f"{rendering.name}{self._dialect.suffix}"
        before = self._files.get(path)
        after = with_mark(rendering.text, agent.id, in_place=agent.kind == "claude")
        if before is None and os.path.lexists(path):
            return Export(agent.id, path, "failed", "refused", ["that is no file; move it away"])
        if (rival := self._declared.get(rendering.name, path)) != path:
            # The other tool would load one of the two, and not say which.
            note = f"{self._project.workspace.display(rival)} has that name too; move it away"
            return Export(agent.id, path, "failed", "refused", [note])
        state = self._state(path, agent.id, after)
        action: Action = "none" if state == "current" else "written"
        if state in ("edited", "foreign") and not self._options.force:
            action = "refused"
        return Export(agent.id, path, state, action, rendering.notes, before, after.encode())

    def _state(self, path: Path, agent_id: str, wanted: str) -> State:
        if path not in self._files:
            return "missing"
        if self._marks.get(path) != agent_id:
            return "foreign"
        text = _text(self._files[path])
        if not is_unedited(text):
            return "edited"
        return "current" if digest_of(text) == digest_of(wanted) else "stale"

    def _orphans(self, exports: list[Export]) -> Iterator[Export]:
        paths = {each.path for each in exports}
        failed = {each.agent_id for each in exports if each.state == "failed"}
        for path, agent_id in self._marks.items():
            if path not in paths and agent_id not in failed:
                content = self._files[path]
                orphan = Export(agent_id, path, "orphaned", before=content)
                if not self._options.prune:
                    yield orphan
                elif self._options.force or is_unedited(_text(content)):
                    yield replace(orphan, action="removed")
                else:
                    yield replace(orphan, action="refused", notes=["it was edited; add --force"])


def _carry_out(change: Change, export: Export, to: Format) -> Export:
    if export.path is None or export.action not in ("written", "removed"):
        return export
    if export.before is not None and export.state != "stale":
        # It may be the only copy of someone's work.
        kept = f"{digest_of(_text(export.before))}-{export.path.name}"
        export = replace(export, backup=change.workspace.state_dir / "replaced" / to / kept)
        assert export.backup is not None
        change.write(export.backup, None, export.before)
    assert export.path is not None
    change.write(export.path, export.before, export.after)
    return export


def _text(content: bytes) -> str:
    """Only to look for a mark: a file that is not UTF-8 is not ours, and is never rewritten."""
    return content.decode("utf-8-sig", errors="replace")
