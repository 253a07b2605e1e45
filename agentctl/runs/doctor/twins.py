"""Agents that do the same job under different names."""

from collections.abc import Iterator

from agentctl.core.agent import AgentSpec
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient
from agentctl.runs.search.finder import Finder


def check_twins(finder: Finder, files: list[Patient]) -> Iterator[Finding]:
    """One finding for a file, which names its nearest twin."""
    # A plugin's file is not the user's to remove, and a temp agent goes by itself.
    own = {str(file.path): file for file in files if file.kind in ("permanent", "claude")}
    reported: set[str | None] = set()
    for first, second, alike in finder.twins():
        for agent, twin in ((second, first), (first, second)):
            if agent.path in own and twin.kind != "temp" and agent.name != twin.name:
                if agent.path not in reported:
                    yield _finding(own[agent.path], agent, twin, alike)
                reported.add(agent.path)
                break


def _finding(file: Patient, agent: AgentSpec, twin: AgentSpec, alike: float) -> Finding:
    other = twin.id if twin.kind == "plugin" else twin.name
    message = f"{agent.name!r} is nearly the same as {other!r} ({alike:.0%} alike)."
    hint = "Keep one, or say in their descriptions how they differ."
    return file.finding("near-duplicate", message, hint, key="description")
