"""Entries such as `Read`, `Bash(git *)` and `Edit(src/**)`: an agent's tools, and `--allow`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentctl.core.tool_names import ALIASES


def scopes_of(tool: str, entries: Iterable[str]) -> list[str | None]:
    """What stands in the brackets of each entry for the tool; None for the whole tool."""
    scopes: list[str | None] = []
    for entry in entries:
        name, _, rest = entry.strip().partition("(")
        if ALIASES.get(name.strip(), name.strip()) in (tool, "*"):
            scope = rest.removesuffix(")")
            scopes.append(None if scope in ("", "*") else scope)
    return scopes


def literal_command(command: str) -> str:
    return re.sub(r"[\\*()]", r"\\\g<0>", command)


def literal_path(path: Path | str) -> str:
    return re.sub(r"[\\*?\[\]()]|\s\Z", r"\\\g<0>", str(path))


def absolute_scope(scope: str, root: Path) -> str:
    """As `//PATH`, since Claude Code would match a relative pattern in more places than we do."""
    if scope.startswith("//"):
        return scope
    if scope.startswith("~/"):
        return f"/{literal_path(Path.home())}{scope[1:]}"
    anywhere = "" if "/" in scope.rstrip("/") else "**/"
    return f"/{literal_path(root)}/{anywhere}{scope.removeprefix('./').lstrip('/')}"


def covers_path(patterns: Iterable[str], path: Path) -> bool:
    """By the rules of `.gitignore`, with `//` for the root."""
    lines = (pattern.removeprefix("/") for pattern in patterns)
    return GitIgnoreSpec.from_lines(lines).match_file(path)


def covers_command(scope: str, command: str) -> bool:
    if literal_command(command) == scope:
        return True
    stem = re.sub(r"[ :]\*$", "", scope)
    patterns = (scope,) if stem == scope else (stem, f"{stem} *")
    is_chained = re.search(r"[;&|<>`\n]|\$\(", command)
    return not is_chained and any(fnmatchcase(command, pattern) for pattern in patterns)
