"""A designed flow's file."""

import itertools
import os
import re
from pathlib import Path

from agentctl.catalog.names import is_usable, slug
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.runs.flows import SUFFIX
from agentctl.runs.project import Project

_FILLERS = re.compile(r"(?i)\b(an?|the|and|or|of|for|to|in|on|with|then|my|our|it|that|is)\b")
_NAME_WORDS = 4
_NAME_CHARACTERS = 40


def place_for(project: Project, goal: str, name: str | None, *, force: bool) -> Path:
    """Without a name, a free one is made of the goal's first words."""
    folder = project.workspace.workflows_dir
    if os.path.lexists(folder) and not folder.is_dir():
        raise InvalidInput(f"{folder} is not a folder.", "Move it out of the way.")
    if name is None:
        if force:
            raise InvalidInput("--force replaces only a flow that you name.", "Add --name NAME.")
        words = slug(_FILLERS.sub(" ", goal)).split("-")[:_NAME_WORDS]
        stem = "-".join(words)[:_NAME_CHARACTERS].rstrip("-") or "design"
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        paths = (folder / f"{each}{SUFFIX}" for each in names)
        return next(path for path in paths if not os.path.lexists(path))
    name = name.removesuffix(SUFFIX)
    if not is_usable(name):
        raise InvalidInput(
            f"A flow cannot be named {name!r}: a name holds letters, digits, '_', '-' and '.'.",
            f"Try --name {slug(name) or 'my-flow'}.",
        )
    path = folder / f"{name}{SUFFIX}"
    if os.path.lexists(path) and not force:
        raise InvalidInput(
            f"{project.workspace.display(path)} already exists.",
            "Choose another --name, or replace it with --force.",
        )
    return path


def save(project: Project, path: Path, text: str, *, force: bool) -> None:
    with project.changing() as change:
        if os.path.lexists(path) and not force:
            raise AgentctlError(
                f"{project.workspace.display(path)} has appeared meanwhile, and was left alone.",
                "`agentctl logs last` shows the designer's answer.",
            )
        change.write(path, path.read_bytes() if path.exists() else None, text.encode())
