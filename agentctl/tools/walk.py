"""The files and folders that a search may visit."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentctl.tools.access import CALL_SECONDS, FileAccess
from agentctl.tools.patterns import compile_rules, encodable
from agentctl.tools.tool import ToolError

_Ignores = list[tuple[Path, GitIgnoreSpec]]


def walk(start: Path, access: FileAccess, depth: int | None = None) -> Iterator[Path]:
    """Everything under `start` that is neither ignored nor refused, in order of name."""
    pending = [(start, _inherited_ignores(start, access))]
    while pending:
        if access.is_out_of_time:
            raise ToolError(f"The search took over {CALL_SECONDS} seconds. Give a narrower path.")
        path, ignores = pending.pop()
        if path != start:
            yield path
        is_deep_enough = len(path.parts) - len(start.parts) == depth
        if is_deep_enough or path.is_symlink() or not path.is_dir():
            continue
        ignores = ignores + _ignores_in(path)
        # A folder that we may not list is passed over, as git passes over it.
        with suppress(PermissionError, FileNotFoundError):
            pending += [
                (child, ignores)
                for child in sorted(path.iterdir(), reverse=True)
                if _is_visible(child, ignores, access)
            ]


def _is_visible(path: Path, ignores: _Ignores, access: FileAccess) -> bool:
    try:
        return (
            path.name != ".git"
            and (path.is_file() or path.is_dir())
            and not _is_ignored(path, ignores)
            and access.is_searchable(path)
        )
    except PermissionError:
        return False


def _inherited_ignores(start: Path, access: FileAccess) -> _Ignores:
    area = access.area_of(start) or start
    above = [folder for folder in reversed(start.parents) if folder.is_relative_to(area)]
    ignores = [rules for folder in above for rules in _ignores_in(folder)]
    # An ignored folder that is asked for by name is searched all the same.
    return [] if _is_ignored(start, ignores) else ignores


def _ignores_in(folder: Path) -> _Ignores:
    lines = []
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        with suppress(PermissionError):
            if file.is_file():
                lines += file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    return [(folder, compile_rules(filter(_is_rule, lines)))] if lines else []


def _is_rule(line: str) -> bool:
    """Git skips a line that it cannot parse."""
    try:
        compile_rules([line])
    except ValueError:
        return False
    return True


def _is_ignored(path: Path, ignores: _Ignores) -> bool:
    slash = "/" if path.is_dir() else ""
    for folder, rules in reversed(ignores):
        verdict = rules.check_file(encodable(f"{path.relative_to(folder)}{slash}")).include
        if verdict is not None:
            return verdict
    return False
