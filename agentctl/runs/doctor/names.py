"""Names that do not lead to the agent that has them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.names import builtin_named
from agentctl.catalog.workspace import Workspace
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient


def check_names(workspace: Workspace, catalog: Catalog, files: list[Patient]) -> Iterator[Finding]:
    yield from _duplicates(catalog, files)
    winners = catalog.shadowed()
    for file in files:
        if file.agent is None or not (winner := winners.get(str(file.path))):
            continue
        if file.kind != "plugin" and builtin_named(file.agent.name):
            message = f"In a flow, {file.agent.name!r} means the built-in, not this agent."
            hint = "Write orchestration:NAME to reach it, or give it another name."
            yield file.finding("builtin-name", message, hint, key="name")
        else:
            same = winner.version == file.agent.spec(file.kind).version
            which = "the same agent" if same else "a different agent"
            message = f"{workspace.display(winner.path or '')}, {which}, comes first."
            hint = "Rename or remove one of them; `agentctl resolve NAME` shows the order."
            yield file.finding("shadowed-name", message, hint, key="name")


def _duplicates(catalog: Catalog, files: list[Patient]) -> Iterator[Finding]:
    namesakes: dict[object, list[Patient]] = defaultdict(list)
    for file in files:
        if file.agent:
            tree = [each for each in catalog.claude_folders.projects if each in file.path.parents]
            namesakes[file.kind, file.source, *tree, file.id].append(file)
    for first, *others in namesakes.values():
        if others and first.agent:
            paths = ", ".join(_from(first.path, other.path) for other in others)
            message = f"{first.agent.name!r} is also the name of {paths}."
            hint = (
                "Change the `name` in all but one, or remove them. Until then Claude Code "
                "loads any one of them, and a flow that uses the name is refused."
            )
            yield first.finding("duplicate-name", message, hint, key="name", error=True)


def _from(first: Path, other: Path) -> str:
    """The path of `other` from the folder that holds both."""
    shared = next(folder for folder in other.parents if folder in first.parents)
    return str(other.relative_to(shared.parent))
