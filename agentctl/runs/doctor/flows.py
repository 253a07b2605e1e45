"""Flows that would be refused before their first step."""

import re
from collections.abc import Iterator
from pathlib import Path

from agentctl.core.errors import InvalidInput
from agentctl.core.text import counted
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.flows import SUFFIX, compile_in, read_flow
from agentctl.runs.project import Project

_NO_AGENT = re.compile(r"There is no agent |The agent .+ cannot be used")
_CHECK = "`agentctl check FILE` shows each problem with its fix."


def check_flows(project: Project) -> Iterator[Finding]:
    workspace = project.workspace
    paths = {*workspace.workflows_dir.rglob(f"*{SUFFIX}"), *workspace.root.glob(f"*{SUFFIX}")}
    # A sub-flow's problems come up again in each flow that calls it.
    yield from dict.fromkeys(
        finding for path in sorted(filter(Path.is_file, paths)) for finding in _check(project, path)
    )


def _check(project: Project, path: Path) -> Iterator[Finding]:
    try:
        diagnostics = compile_in(project, read_flow(project, path)).diagnostics
    except InvalidInput as error:
        yield Finding("broken-flow", "error", path, error.message, error.hint or _CHECK)
        return
    root, others = project.workspace.root, []
    for each in diagnostics:
        if _NO_AGENT.match(each.message):
            hint, place = each.hint or _CHECK, (each.line, each.column)
            yield Finding("missing-agent", "error", root / each.file, each.message, hint, *place)
        elif each.severity == "error":
            others.append(each)
    if others:
        first, more = others[0], len(others) - 1
        message = first.message + (f" (and {counted(more, 'more error')})" if more else "")
        place = first.line, first.column
        yield Finding("broken-flow", "error", root / first.file, message, _CHECK, *place)
