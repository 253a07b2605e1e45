"""An agent source: a folder of agent files in the package, a workspace, Claude Code or a plugin."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from agentctl.catalog.files import UnreadableFile, read_text
from agentctl.catalog.names import to_valid_name
from agentctl.catalog.parse_cache import ParseCache, ParseResult
from agentctl.catalog.workspace import is_within
from agentctl.core.agent import NAMESPACE, AgentKind, AgentSpec
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES

if TYPE_CHECKING:
    from agentctl.catalog.agent_file import AgentFile

_SUFFIX = re.compile(r"(?:\.agent)?\.md$", re.IGNORECASE)
_TRANSLATED_README = re.compile(r"README[._-]")
_NAME_LINE = re.compile(r"^[ \t]*name:(.*)", re.MULTILINE)


class SkippedFile(msgspec.Struct, frozen=True):
    """A file or folder that could not be loaded as an agent."""

    path: Path
    reason: str
    hint: str | None
    ids: tuple[str, ...] = ()
    """The ids it would have had, from its file name and its `name` line."""


class SourceContents(msgspec.Struct):
    agents: dict[str, list[AgentSpec]] = {}
    """By id. More than one is a duplicate."""
    skipped: list[SkippedFile] = []
    exports: dict[str | None, str] = {}
    """Maps the path of each file that `export` wrote to its original's id."""


class AgentSource(msgspec.Struct, frozen=True, eq=False, dict=True):
    kind: AgentKind
    folder: Path
    label: str
    """How messages name it."""
    id_for: Callable[[Path, str], str] = lambda _file, name: NAMESPACE + name
    """An agent's id, from its file and its name."""
    name: str = "workspace"
    """The value of its agents' `source` field."""
    paths: tuple[Path, ...] | None = None
    """The folders and files to read, if not all of `folder`."""
    follows_links: bool = False
    """Whether to follow links that lead outside. Unsafe for a folder that may come from a clone."""
    link_boundary: Path | None = None
    """The repository or plugin within which links are followed in any case."""

    @cached_property
    def contents(self) -> SourceContents:
        roots = (self.folder,) if self.paths is None else self.paths
        existing = list(filter(os.path.lexists, roots))
        return _Scanner(self, existing).contents if existing else SourceContents()


def parse_agent_file(path: Path) -> "AgentFile":
    """Parses a file in full, bypassing the cache. Raises `InvalidInput`."""
    from agentctl.catalog.agent_file import parse_agent, read_agent_text

    return parse_agent(read_agent_text(path), default_name=_SUFFIX.sub("", path.name))


class _Scanner:
    """Reads a source's files. Paths are strings: with a warm cache, `Path` is most of the cost."""

    def __init__(self, source: AgentSource, roots: list[Path]) -> None:
        self._source = source
        self._cache = ParseCache(repr((source.kind, source.name, source.label, roots)))
        self._trees = [os.path.realpath(root) for root in roots]
        self.contents = SourceContents()
        for root in map(str, roots):
            for path in [root] if _SUFFIX.search(root) else self._walk(root):
                self._add(path)
        self._cache.save()

    def _walk(self, folder: str) -> Iterator[str]:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            reason = f"The folder cannot be read: {error.strerror}."
            self.contents.skipped.append(SkippedFile(Path(folder), reason, None))
            return
        for entry in entries:
            # Hidden names are editors' locks, scratch files and the like.
            if entry.name.startswith(".") or entry.name.casefold() == "readme.md":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(entry.path)
            elif entry.is_symlink():
                yield from self._follow(entry.path)
            elif entry.name[-3:].lower() == ".md" and entry.is_file():
                yield entry.path

    def _follow(self, link: str) -> Iterator[str]:
        target = os.path.realpath(link)
        is_folder = os.path.isdir(target)  # noqa: PTH112 (`Path.is_dir` may raise)
        if not is_folder and not _SUFFIX.search(link):
            return
        inside = any(Path(target).is_relative_to(tree) for tree in self._trees)
        is_above = any(Path(tree).is_relative_to(target) for tree in self._trees)
        boundary = self._source.link_boundary
        is_shared = boundary is not None and not is_above and is_within(target, boundary)
        if not (inside or is_shared or self._source.follows_links):
            self._skip(
                link,
                f"It is a link that leads outside {self._source.label}.",
                "Copy it here, or name its folder under [plugins] in agentctl.toml.",
            )
        elif not is_folder:
            yield link
        # A folder is read once, where it is first met, which also rules out loops.
        elif not inside and not is_above:
            self._trees.append(target)
            yield from self._walk(link)

    def _add(self, path: str) -> None:
        try:
            stat = os.stat(path)  # noqa: PTH116
            result = self._cache.get_by_stat(path, stat)
            if result is None:
                result = self._read(path)
                self._cache.put(path, stat, result)
        except (OSError, UnreadableFile) as error:
            # Another process may have moved it since the folder was listed.
            if not os.path.lexists(path):
                return
            if isinstance(error, OSError):
                reason = f"The file cannot be read: {error.strerror}."
                self._skip(path, reason, "Check that it is there and that you may read it.")
            else:
                self._skip(path, error.reason, error.hint)
            return
        if result.agent:
            agent = result.agent
            if agent.options.schema_file:
                agent = self._with_schema(agent, path, result.digest)
            self.contents.agents.setdefault(agent.id, []).append(agent)
            if result.export_of:
                self.contents.exports[path] = result.export_of
        elif result.reason:
            self._skip(path, result.reason, result.hint, *result.labels)

    def _with_schema(self, agent: AgentSpec, path: str, digest: bytes) -> AgentSpec:
        """Cached until either file changes, since checking a schema loads jsonschema."""
        from agentctl.catalog.schema_files import with_schema_from_file

        try:
            stat = (Path(path).parent / agent.options.schema_file).stat()
        except (OSError, ValueError):
            return with_schema_from_file(agent)
        key = f"{path}:{digest.hex()}"
        if (cached := self._cache.get_by_stat(key, stat)) and cached.agent:
            return cached.agent
        agent = with_schema_from_file(agent)
        self._cache.put(key, stat, ParseResult(digest, agent))
        return agent

    def _read(self, path: str) -> ParseResult:
        import hashlib

        text = read_text(Path(path), limit=AGENT_FILE_BYTES)
        digest = hashlib.sha256(text.encode()).digest()
        return self._cache.get_by_digest(path, digest) or self._parse(Path(path), text, digest)

    def _parse(self, path: Path, text: str, digest: bytes) -> ParseResult:
        from agentctl.catalog.agent_file import parse_agent
        from agentctl.catalog.export_marker import read_marker
        from agentctl.catalog.frontmatter.document import MissingFrontmatter

        try:
            agent = parse_agent(text, default_name=_SUFFIX.sub("", path.name))
        except InvalidInput as error:
            has_frontmatter = not isinstance(error, MissingFrontmatter)
            if not has_frontmatter and _TRANSLATED_README.match(path.name):
                return ParseResult(digest)
            labels = tuple(_NAME_LINE.findall(text)[:1]) if has_frontmatter else ()
            return ParseResult(digest, reason=error.message, hint=error.hint, labels=labels)
        source = self._source
        spec = agent.to_spec(source.kind, source.id_for(path, agent.name), path)
        marker = read_marker(text) if source.kind == "claude" else None
        spec = msgspec.structs.replace(spec, source=source.name)
        return ParseResult(digest, spec, marker.agent_id if marker else None)

    def _skip(self, file: str, reason: str, hint: str | None, *labels: str) -> None:
        path = Path(file)
        names = (_SUFFIX.sub("", path.name), *(label.strip("\"' \t\r") for label in labels))
        ids = tuple(self._source.id_for(path, to_valid_name(name)) for name in names)
        self.contents.skipped.append(SkippedFile(path, reason, hint, ids))
