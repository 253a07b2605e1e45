"""A found agent as the file that it would be in `agents/`."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import PurePosixPath

from agentctl.catalog.agent_file import parse_agent, with_fields
from agentctl.catalog.document import split_document
from agentctl.catalog.export_mark import digest_of
from agentctl.catalog.formats.carrying import ORIGIN
from agentctl.catalog.formats.dialects import DIALECTS
from agentctl.catalog.formats.format import Format
from agentctl.catalog.keys import POWERS
from agentctl.catalog.names import RESERVED_WORDS, builtin_named, slug, usable_name
from agentctl.core.agent import NAMESPACE
from agentctl.core.errors import InvalidInput
from agentctl.runs.agent_files import Stored
from agentctl.runs.exchange.finding import Found

_DESCRIPTION_CHARACTERS = 200


@dataclass(frozen=True)
class Source:
    address: str
    """A folder, or a URL without its credentials."""
    commit: str | None = None


@dataclass(frozen=True)
class Arrival:
    found: Found
    agent: Stored
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, found: Found) -> "Arrival":
        """Raises `InvalidInput` if the file is no usable agent."""
        translation = DIALECTS[found.format].translate(found.fields)
        changes, notes = translation.changes, translation.notes
        label = found.fields.get("name")
        if isinstance(label, str) and usable_name(label) not in ("", label.removeprefix(NAMESPACE)):
            changes["name"] = usable_name(label)
            changes |= {} if "display_name" in found.fields else {"display_name": label}
        needs_none = found.format in (Format.OPENCODE, Format.COPILOT)
        if needs_none and not found.fields.get("description"):
            first_line = split_document(found.text).body.strip().partition("\n")[0]
            changes["description"] = first_line.strip("# \r")[:_DESCRIPTION_CHARACTERS]
            notes.append("it had no description, so its prompt's first line is used")
        text = with_fields(found.text, changes)
        name = parse_agent(text, default_name=found.default_name).name
        return cls(found, Stored(name, text.encode()).called(name, "permanent"), notes)

    @property
    def name(self) -> str:
        return self.agent.name

    @cached_property
    def digest(self) -> str:
        return content_digest(self.agent)

    @property
    def powers(self) -> dict[str, object]:
        fields = self.agent.parsed.fields
        return {
            key: fields[key] for key in (*POWERS, "mcp-servers", "mcp_servers") if key in fields
        }

    @property
    def all_notes(self) -> list[str]:
        if builtin_named(self.name) or self.name in RESERVED_WORDS:
            return [*self.notes, f"flows have that name built in: write {NAMESPACE}{self.name}"]
        return self.notes

    def called(self, name: str, *notes: str) -> "Arrival":
        agent = self.agent.called(name, "permanent")
        return replace(self, agent=agent, notes=[*self.notes, *notes])

    def with_origin(self, source: Source) -> Stored:
        if self.found.export_of and recorded_origin(self.agent).get("digest") == self.digest:
            return self.agent  # Back from an export, it still is what its first origin gave.
        origin = {
            "source": source.address,
            "file": self.found.file,
            **({"commit": source.commit} if source.commit else {}),
            "format": self.found.format.value,
            "digest": self.digest,
        }
        return Stored(self.name, with_fields(self.agent.text, {ORIGIN: origin}).encode())

    def check_name(self) -> None:
        if self.name.casefold() == "readme":
            raise InvalidInput("A README among the agents is skipped.", "Import it with --as NEW.")


def content_digest(agent: Stored) -> str:
    """Of all but what an import adds."""
    return digest_of(with_fields(agent.text, {ORIGIN: None, "namespace": None}))


def recorded_origin(agent: Stored) -> dict[str, object]:
    origin = agent.parsed.fields.get(ORIGIN)
    return origin if isinstance(origin, dict) else {}


def told_apart(arrivals: list[Arrival]) -> tuple[list[Arrival], list[tuple[Arrival, Arrival]]]:
    """Namesakes each get a longer name, so that none wins. Also gives each copy, with its first."""
    groups: dict[str, dict[str, Arrival]] = defaultdict(dict)
    copies = []
    for arrival in arrivals:
        # Names that differ only in case are one file on macOS.
        first = groups[arrival.name.casefold()].setdefault(arrival.digest, arrival)
        if first is not arrival:
            copies.append((arrival, first))
    taken, distinct = set(groups), []
    for group in (list(group.values()) for group in groups.values()):
        if len(group) == 1:
            distinct += group
            continue
        for arrival, prefix in zip(group, _prefixes(group), strict=True):
            name = stem = slug(f"{prefix}-{arrival.name}")
            for number in range(2, len(taken) + 3):
                name = f"{stem}-{number}" if name in taken else name
            taken.add(name)
            note = f"{len(group)} files are called {arrival.name}, so each has a longer name"
            distinct.append(arrival.called(name, note))
    return distinct, copies


def _prefixes(group: list[Arrival]) -> list[str]:
    """The first part of their paths in which the files differ."""
    paths = [PurePosixPath(arrival.found.file).with_suffix("").parts for arrival in group]
    differing = (parts for parts in zip(*paths, strict=False) if len(set(parts)) == len(group))
    return list(next(differing, ["-".join(parts[:-1]) for parts in paths]))
