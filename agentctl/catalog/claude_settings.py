"""Reads Claude Code's settings files: the user's, the project's, the local and the managed ones."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Any, Literal

import msgspec

from agentctl.catalog.claude_folders import ClaudeFolders
from agentctl.catalog.files import UnreadableFile, read_text
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import MB

MANAGED_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)

SettingsScope = Literal["user", "project", "local", "managed"]

_MAX_BYTES = 2 * MB
_GUARD_KEYS = re.compile(r"\b(?:deny|ask|defaultMode|hooks)\b")


class SettingsFile(msgspec.Struct, frozen=True):
    scope: SettingsScope
    path: Path
    values: dict[str, Any] = {}
    problem: str = ""
    """Why it cannot be read, and the fix. Then `values` is empty."""
    may_hold_guards: bool = False
    """Whether a file with a problem may hold permission rules or hooks."""

    @property
    def is_from_project(self) -> bool:
        """Whether it could have come with a cloned repository."""
        return self.scope in ("project", "local")


def read_claude_settings(claude: ClaudeFolders) -> list[SettingsFile]:
    """The files that exist, broken ones included. A later one overrides an earlier one."""
    paths: list[tuple[SettingsScope, Path]] = [("user", claude.user / "settings.json")]
    for folder in reversed(claude.projects):
        paths += [("project", folder / "settings.json"), ("local", folder / "settings.local.json")]
    drop_ins = sorted(MANAGED_FOLDER.glob("managed-settings.d/[!.]*.json"))
    paths += [("managed", path) for path in (MANAGED_FOLDER / "managed-settings.json", *drop_ins)]
    return [_read(scope, path) for scope, path in paths if os.path.lexists(path)]


def require_guards_readable(files: list[SettingsFile]) -> list[str]:
    """Raises InvalidInput if a broken file may hold a guard. Returns warnings about the others."""
    for file in files:
        if file.may_hold_guards:
            hint = "No agent runs until it is fixed, since it may hold permission rules or hooks."
            raise InvalidInput(f"{file.path}: {file.problem}", hint)
    return [f"Skipped {file.path}: {file.problem}" for file in files if file.problem]


def _read(scope: SettingsScope, path: Path) -> SettingsFile:
    if os.path.realpath(path) == os.devnull:
        return SettingsFile(scope, path)
    # Reading a pipe or a device might never end.
    if not os.path.isfile(path):  # noqa: PTH113 (`Path.is_file` may raise)
        problem = "It is not a regular file, or a link to one. Replace or remove it."
        return SettingsFile(scope, path, problem=problem, may_hold_guards=True)
    try:
        text = read_text(path, limit=_MAX_BYTES)
        values = json.loads(text.rstrip() or "{}", object_pairs_hook=_join_repeated_keys)
    except UnreadableFile as error:
        problem = f"{error.reason} {error.hint}"
        return SettingsFile(scope, path, problem=problem, may_hold_guards=True)
    except (ValueError, RecursionError) as error:
        problem = f"It is not valid JSON ({error}). Fix that; comments are not allowed."
    else:
        if isinstance(values, dict):
            return SettingsFile(scope, path, values)
        problem = "It is not a JSON object. Put the settings between { and }."
    may_hold_guards = "\0" in text or _GUARD_KEYS.search(text) is not None
    return SettingsFile(scope, path, problem=problem, may_hold_guards=may_hold_guards)


def _join_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Joins the lists or tables under a repeated key, where JSON would drop the first."""
    joined: dict[str, Any] = {}
    for key, value in pairs:
        earlier = joined.get(key)
        if isinstance(earlier, list) and isinstance(value, list):
            joined[key] = earlier + value
        elif isinstance(earlier, dict) and isinstance(value, dict):
            joined[key] = _join_repeated_keys([*earlier.items(), *value.items()])
        else:
            joined[key] = value
    return joined
