"""Where the registry and the files in `agents/` disagree, and the registry that would agree."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentctl.catalog.catalog import Catalog
from agentctl.catalog.files import read_text
from agentctl.catalog.names import DESIGNERS
from agentctl.catalog.registry import (
    DEFAULT_SCHEMA,
    SCHEMA_KEY,
    BrokenRegistry,
    Registry,
    new_entry,
)
from agentctl.core.agent import NAMESPACE
from agentctl.journal.calls import Tally
from agentctl.runs.clock import iso_time, today
from agentctl.runs.doctor.findings import Finding, place_of
from agentctl.runs.doctor.library import Patient
from agentctl.runs.doctor.salvage import salvage
from agentctl.runs.project import Project

Entry = dict[str, Any]

_FROM_FILE = ("file", "description", "namespace")
_PLACE = re.compile(r"(?::(\d+):(\d+))?: ")
_ENTRY_KEY = re.compile(r'("(?:[^"\\\n]|\\.)*")\s*:\s*\{')
_SYNC = "`agentctl doctor --fix` makes the registry match the files."


@dataclass(frozen=True)
class _Drift:
    code: str
    name: str
    message: str
    entries: dict[str, Entry | None]
    """What mends it. None removes an entry."""
    file: Path | None = None


class RegistryCheck:
    def __init__(self, project: Project, catalog: Catalog, files: list[Patient]) -> None:
        self._project, self._catalog = project, catalog
        self._folder = project.workspace.agents_dir
        self._path = project.workspace.registry_path
        self._files = [file for file in files if file.kind == "permanent"]
        self._fresh: dict[str, list[Entry]] = {}
        for file in self._files:
            if file.agent:
                relative = file.path.relative_to(self._folder).as_posix()
                entry = new_entry(file.agent.spec("permanent"), relative, today())
                self._fresh.setdefault(file.agent.name, []).append(entry)

    def findings(self) -> Iterator[Finding]:
        if error := self._catalog.registry_error():
            yield self._broken(error)
            return
        text = read_text(self._path) if self._path.exists() else ""
        offsets = {key[1]: key.start() for key in reversed([*_ENTRY_KEY.finditer(text)])}
        for drift in self._drifts(self._catalog.registry):
            offset = offsets.get(json.dumps(drift.name, ensure_ascii=False), 0)
            line, column = (1, 1) if drift.file else place_of(text, offset)
            path = drift.file or self._path
            hint = _SYNC if drift.entries else "Remove that key from the registry, or rename it."
            fixable = bool(drift.entries)
            yield Finding(drift.code, "warning", path, drift.message, hint, line, column, fixable)

    def mended(self) -> bytes:
        broken = self._catalog.registry_error()
        registry = self._rebuilt() if broken else Registry.load(self._path)
        for drift in list(self._drifts(registry)):
            for name, entry in drift.entries.items():
                registry.put(name, entry)
        return registry.dump().encode()

    def _broken(self, error: BrokenRegistry) -> Finding:
        rest = error.message.removeprefix(str(self._path))
        place = _PLACE.match(rest)
        line, column = (int(place[1]), int(place[2])) if place and place[1] else (1, 1)
        message = rest[place.end() :] if place else rest
        # One that cannot even be opened may be sound, and no copy of it could be kept.
        fixable = not message.startswith("The file cannot be read")
        hint = (
            "Mend it, or let `agentctl doctor --fix` rebuild it and keep a copy of this one."
            if fixable
            else str(error.hint)
        )
        message = message[:1].upper() + message[1:]
        return Finding("broken-registry", "error", self._path, message, hint, line, column, fixable)

    def _drifts(self, registry: Registry) -> Iterator[_Drift]:
        entries = registry.entries
        unlisted = {
            fresh[0]["file"]: name
            for name, fresh in self._fresh.items()
            if name not in entries and len(fresh) == 1
        }
        for name, entry in entries.items():
            file = entry.get("file", f"{name}.md")
            if fresh := self._fresh.get(name):
                stale = [
                    key for key in _FROM_FILE if entry.get(key, fresh[0][key]) != fresh[0][key]
                ]
                if stale and len(fresh) == 1:
                    message = f"{name!r} has an outdated {' and '.join(stale)}."
                    yield _Drift("stale-entry", name, message, {name: _true(entry, fresh[0])})
            elif file in unlisted and unlisted[file] not in registry.other_keys:
                new = unlisted.pop(file)
                message = f"The agent of {name!r} is now called {new!r}."
                moved = {name: None, new: _true(entry, self._fresh[new][0])}
                yield _Drift("stale-entry", name, message, moved)
            elif not self._may_be_in_use(name, file):
                yield _Drift("orphan-entry", name, f"No file defines {name!r}.", {name: None})
        taken = registry.other_keys
        for file, name in unlisted.items():
            blocked = ": its key holds something else" if name in taken else ""
            added: dict[str, Entry | None] = {} if blocked else {name: self._fresh[name][0]}
            message = f"{name!r} is not in the registry{blocked}."
            yield _Drift("missing-entry", name, message, added, self._folder / file)

    def _may_be_in_use(self, name: str, file: object) -> bool:
        """The designers need no file, and a broken file's count must outlast its repair."""
        return name in DESIGNERS or any(
            each.id == NAMESPACE + name or str(each.path) == f"{self._folder}/{file}"
            for each in self._files
            if each.agent is None
        )

    def _rebuilt(self) -> Registry:
        saved = salvage(self._path.read_bytes().decode(errors="replace"))
        registry = Registry(self._path, {SCHEMA_KEY: saved.pop(SCHEMA_KEY, {}) or DEFAULT_SCHEMA})
        calls = self._project.journal.calls
        every, waiting = calls.since(0), calls.uncounted_by_agent("permanent")
        for name, entry in saved.items():
            texts = {key: entry[key] for key in _FROM_FILE if isinstance(entry.get(key), str)}
            registry.put(name, {k: v for k, v in entry.items() if k not in _FROM_FILE} | texts)
        for name, fresh in self._fresh.items():
            if name in saved or (NAMESPACE + name, "permanent") in every:
                entry = _true(fresh[0] | saved.get(name, {}), fresh[0])
                tally = every.get((NAMESPACE + name, "permanent"), Tally())
                # Calls that still wait in the journal are added when the registry catches up.
                had = tally.calls - waiting.get((NAMESPACE + name, "permanent"), Tally()).calls
                times = entry["lastUsed"], tally.last and iso_time(tally.last)
                entry["usageCount"] = max(entry["usageCount"], had)
                entry["lastUsed"] = max(filter(None, times), default=None)
                registry.put(name, entry)
        return registry


def _true(entry: Entry, fresh: Entry) -> Entry:
    return entry | {key: fresh[key] for key in _FROM_FILE}
