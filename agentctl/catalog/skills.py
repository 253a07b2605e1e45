"""Finds the skills of the user, the project and the enabled plugins."""

# Paths are strings here: with a warm cache, `Path` would be most of the cost.
# ruff: noqa: PTH110, PTH111, PTH112, PTH116, PTH118, PTH119

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

import msgspec

from agentctl.catalog.claude_folders import ClaudeFolders
from agentctl.catalog.claude_settings import read_claude_settings
from agentctl.catalog.files import UnreadableFile
from agentctl.catalog.parse_cache import ParseCache, ParseResult
from agentctl.catalog.plugins import Plugin
from agentctl.catalog.workspace import Workspace
from agentctl.core.errors import InvalidInput
from agentctl.core.skills import AgentSkill, Skills
from agentctl.permissions.guarded_files import secret_reason
from agentctl.system.disk import encodable

SKILL_FILE = "SKILL.md"


class FoundSkill(msgspec.Struct, frozen=True):
    skill: AgentSkill
    """Its `folder` is a real path."""
    source: str
    """`user`, `project`, or a plugin's `NAME@MARKET` or `settings`."""
    file: str
    size: int
    shadowed_by: "FoundSkill | None" = None


class SkippedSkill(msgspec.Struct, frozen=True):
    path: Path
    source: str
    reason: str
    hint: str


class _Place(msgspec.Struct, frozen=True):
    """A folder of skills. For a plugin, it may also be one skill's own folder."""

    folder: Path
    source: str
    boundary: str | None = None
    """The real folder that no link may leave, since this one may come from a stranger."""
    plugin: Plugin | None = None


class SkillIndex:
    """Every skill, in the order of precedence. As in Claude Code, the user's come first."""

    def __init__(
        self, workspace: Workspace, claude: ClaudeFolders, plugins: Sequence[Plugin]
    ) -> None:
        self.found: list[FoundSkill] = []
        self.skipped: list[SkippedSkill] = []
        self.by_name: dict[str, FoundSkill] = {}
        """Without the shadowed ones."""
        self._workspace = workspace
        self._plugin_roots = tuple(encodable(str(plugin.root)) for plugin in plugins)
        self._seen: set[str] = set()
        places = [p for p in _places(workspace, claude, plugins) if os.path.isdir(p.folder)]
        self._overrides = _read_overrides(claude) if places else {}
        for place in places:
            self._scan(place)

    @property
    def skills(self) -> Skills:
        return Skills(tuple(found.skill for found in self.by_name.values()), self._plugin_roots)

    def problems(self) -> list[str]:
        display = self._workspace.display
        return [
            encodable(f"Skipped {display(each.path)}: {each.reason} {each.hint}".rstrip())
            for each in self.skipped
        ]

    def _scan(self, place: _Place) -> None:
        real = os.path.realpath(place.folder)
        if place.plugin and os.path.lexists(place.folder / SKILL_FILE):
            folders = [(str(place.folder), real)]
        else:
            try:
                entries = sorted(os.scandir(place.folder), key=lambda entry: entry.name)
            except OSError as error:
                self._skip(place, str(place.folder), f"It cannot be read: {error.strerror}.")
                return
            folders = [
                (e.path, os.path.realpath(e.path) if e.is_symlink() else os.path.join(real, e.name))
                for e in entries
                if not e.name.startswith(".")
            ]
        cache = ParseCache(repr(("skills", real)))
        for folder, target in folders:
            # People link one folder of skills to another, to share them between tools.
            if target not in self._seen:
                self._add(place, folder, target, cache)
        cache.save()

    def _add(self, place: _Place, folder: str, real: str, cache: ParseCache) -> None:
        path, file = os.path.join(folder, SKILL_FILE), os.path.join(real, SKILL_FILE)
        try:
            status = os.lstat(file)
            if is_link := stat.S_ISLNK(status.st_mode):
                file, status = os.path.realpath(file), os.stat(file)
        except OSError as error:
            if os.path.lexists(path) or isinstance(error, PermissionError):
                self._skip(place, path, f"It cannot be read: {error.strerror}.")
            elif os.path.lexists(os.path.join(real, SKILL_FILE.lower())):
                self._skip(place, folder, "Its file is named skill.md.", f"Name it {SKILL_FILE}.")
            elif not os.path.exists(folder):
                self._skip(place, folder, "It is a link that leads nowhere.", "Remove it.")
            return
        if reason := _refusal_reason(place.boundary, real, file, status, is_link):
            self._skip(place, path, reason, "Copy the skill here, or move it to ~/.claude/skills.")
            return
        self._seen.add(real)
        result = cache.get_by_stat(file, status)
        if result is None:
            result = _parse(file)
            cache.put(file, status, result)
        if result.skill is None:
            self._skip(place, path, result.reason or "", result.hint or "")
            return
        skill = self._located(result.skill, place, os.path.basename(folder), real)
        found = FoundSkill(skill, place.source, file, status.st_size, self.by_name.get(skill.name))
        self.found.append(found)
        self.by_name.setdefault(skill.name, found)

    def _located(self, skill: AgentSkill, place: _Place, folder_name: str, real: str) -> AgentSkill:
        name, alias, override = encodable(folder_name), skill.name, None
        if plugin := place.plugin:
            own = alias.removeprefix(f"{plugin.name}:") or name
            name, alias = f"{plugin.name}:{own}", f"{plugin.name}:{name}"
        else:
            override = self._overrides.get(name)
        return msgspec.structs.replace(
            skill,
            name=name,
            alias="" if alias == name else alias,
            description="" if override == "name-only" else skill.description,
            folder=real,
            plugin_root=encodable(str(plugin.root)) if plugin else "",
            hidden=skill.hidden or override in ("off", "user-invocable-only"),
        )

    def _skip(self, place: _Place, path: str, reason: str, hint: str = "") -> None:
        self.skipped.append(SkippedSkill(Path(path), place.source, reason, hint))


def _places(
    workspace: Workspace, claude: ClaudeFolders, plugins: Sequence[Plugin]
) -> Iterator[_Place]:
    home = Path(os.path.expanduser("~"))
    top = workspace.repository or workspace.root.absolute()
    working = claude.working_dir
    upward = [folder for folder in (working, *working.parents) if folder.is_relative_to(top)]
    projects = [
        *claude.projects,
        *(folder / ".agents" for folder in upward if not _is_same(folder, home)),
    ]
    yield _Place(claude.user / "skills", "user")
    yield from (_Place(each / "skills", "project", os.path.realpath(top)) for each in projects)
    yield _Place(home / ".agents" / "skills", "user")
    for plugin in plugins:
        for folder in plugin.skill_paths:
            yield _Place(folder, plugin.source, os.path.realpath(plugin.root), plugin)


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _refusal_reason(
    boundary: str | None, folder: str, file: str, status: os.stat_result, is_link: bool
) -> str | None:
    if not stat.S_ISREG(status.st_mode):
        return "It is not a regular file."
    if boundary is None:
        return None
    inside = os.path.join(boundary, "")
    if not (f"{folder}{os.sep}".startswith(inside) and file.startswith(inside)):
        return f"It is a link that leads outside {boundary}."
    if is_link and (reason := secret_reason(PurePath(file.removeprefix(inside)))):
        return f"It is a link to a guarded file: {reason}."
    return None


def _parse(file: str) -> ParseResult:
    from agentctl.catalog.skill_file import read_skill_file  # YAML is slow to load.

    try:
        return ParseResult(b"", skill=read_skill_file(Path(file)).to_skill())
    except InvalidInput as error:
        reason = error.reason if isinstance(error, UnreadableFile) else error.message
        return ParseResult(b"", reason=reason, hint=error.hint)


def _read_overrides(claude: ClaudeFolders) -> dict[str, object]:
    """Claude Code's `skillOverrides`, which hides a skill without a change to its file."""
    tables = (file.values.get("skillOverrides") for file in read_claude_settings(claude))
    return {name: how for table in tables if isinstance(table, dict) for name, how in table.items()}
