"""A folder tree of agent files: the package's, a workspace's or a plugin's."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from agentctl.catalog.agent_file import parse_agent, read_agent_text
from agentctl.catalog.document import NoFrontmatter
from agentctl.catalog.files import UnreadableFile
from agentctl.catalog.names import usable_name
from agentctl.core.agent import AgentSpec, Kind
from agentctl.core.errors import InvalidInput

_SUFFIX = re.compile(r"(?:\.agent)?\.md$", re.IGNORECASE)
_TRANSLATED_README = re.compile(r"README[._-]")
_NAME_LINE = re.compile(r"^[ \t]*name:(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Skipped:
    """A file or folder that gave no agent."""

    path: Path
    reason: str
    hint: str | None
    ids: tuple[str, ...] = ()
    """What it would have been called, going by its file name and its `name` line."""


@dataclass
class Contents:
    agents: dict[str, list[AgentSpec]] = field(default_factory=dict)
    """By id. More than one is a duplicate."""
    skipped: list[Skipped] = field(default_factory=list)


@dataclass(frozen=True)
class Source:
    kind: Kind
    folder: Path
    label: str
    """How messages name it."""
    id_for: Callable[[Path, str], str]
    """An agent's id, from its file and its name."""

    @cached_property
    def contents(self) -> Contents:
        contents = Contents()
        for found in self._walk(self.folder) if os.path.lexists(self.folder) else ():
            if isinstance(found, Skipped):
                contents.skipped.append(found)
            else:
                contents.agents.setdefault(found.id, []).append(found)
        return contents

    def _walk(self, folder: Path) -> Iterator[AgentSpec | Skipped]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield Skipped(folder, f"The folder cannot be read: {error.strerror}.", None)
            return
        for entry in entries:
            # Hidden names are editors' locks, scratch files and the like.
            if entry.name.startswith(".") or entry.name.casefold() == "readme.md":
                continue
            path = folder / entry.name
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(path)
            elif entry.is_symlink():
                yield from self._follow(path)
            elif _SUFFIX.search(entry.name) and entry.is_file():
                yield from self._read(path)

    def _follow(self, link: Path) -> Iterator[AgentSpec | Skipped]:
        target = Path(os.path.realpath(link))
        is_markdown = bool(_SUFFIX.search(link.name))
        if target.is_relative_to(os.path.realpath(self.folder)):
            # A linked folder is read where it really is, which also rules out loops.
            if is_markdown:
                yield from self._read(link)
        elif is_markdown or os.path.isdir(target):  # noqa: PTH112 (`Path.is_dir` may raise)
            yield self._skip(
                link,
                f"It is a link that leads outside {self.label}.",
                "Copy it here, or name its folder under [plugins] in agentctl.toml.",
            )

    def _read(self, path: Path) -> Iterator[AgentSpec | Skipped]:
        text = ""
        try:
            text = read_agent_text(path)
            agent = parse_agent(text, default_name=_SUFFIX.sub("", path.name))
        except UnreadableFile as error:
            # Another process may have moved it since the folder was listed.
            if os.path.lexists(path):
                yield self._skip(path, error.reason, error.hint)
        except NoFrontmatter as error:
            if not _TRANSLATED_README.match(path.name):
                yield self._skip(path, error.message, error.hint)
        except InvalidInput as error:
            yield self._skip(path, error.message, error.hint, *_NAME_LINE.findall(text)[:1])
        else:
            yield agent.spec(self.kind, self.id_for(path, agent.name), path)

    def _skip(self, path: Path, reason: str, hint: str | None, *labels: str) -> Skipped:
        names = (_SUFFIX.sub("", path.name), *(label.strip("\"' \t\r") for label in labels))
        ids = tuple(self.id_for(path, usable_name(name)) for name in names)
        return Skipped(path, reason, hint, ids)
