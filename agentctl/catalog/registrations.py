"""The remote agents registered in a workspace: one JSON file each, without secrets."""

import os
import time
from functools import cached_property
from pathlib import Path

import msgspec

from agentctl.catalog.files import UnreadableFile, read_text
from agentctl.catalog.names import is_valid_name
from agentctl.catalog.source import AgentSource, SkippedFile, SourceContents
from agentctl.core.agent import NAMESPACE, AgentSpec, RemoteEndpoint
from agentctl.core.errors import InvalidInput
from agentctl.core.limits import AGENT_FILE_BYTES
from agentctl.core.urls import validate_url

_YEAR_5000 = 95e9


class Registration(msgspec.Struct, frozen=True):
    description: str
    remote: RemoteEndpoint

    def dump(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    def to_spec(self, path: Path) -> AgentSpec:
        return AgentSpec(
            id=NAMESPACE + path.stem,
            name=path.stem,
            kind="remote",
            description=self.description,
            prompt="",
            tools=(),
            path=str(path),
            remote=self.remote,
        )


class Registrations(AgentSource, frozen=True):
    @cached_property
    def contents(self) -> SourceContents:
        """The registrations that have not expired."""
        agents, skipped = self._loaded
        live = {agent.id: [agent] for agent in agents if agent.name not in self.expired}
        return SourceContents(live, skipped)

    @cached_property
    def expired(self) -> dict[str, AgentSpec]:
        """The expired registrations, by name."""
        now = time.time()
        return {
            agent.name: agent
            for agent in self._loaded[0]
            if agent.remote and agent.remote.expires is not None and agent.remote.expires <= now
        }

    def find_expired(self, name: str) -> AgentSpec | None:
        return self.expired.get(self.id_of(name).removeprefix(NAMESPACE))

    def path_of(self, name: str) -> Path:
        return self.folder / f"{name}.json"

    def id_of(self, name: str) -> str:
        """The id for a name. A card's exact title works too, if only one agent has it."""
        titled = [a for a in self._loaded[0] if a.remote and a.remote.title == name]
        return titled[0].id if len(titled) == 1 and not is_valid_name(name) else NAMESPACE + name

    def names_with_card_id(self, card_id: str) -> list[str]:
        agents = self._loaded[0]
        return [a.name for a in agents if a.remote and a.remote.card_id == card_id]

    @cached_property
    def _loaded(self) -> tuple[list[AgentSpec], list[SkippedFile]]:
        agents, skipped = [], []
        for path in sorted(self.folder.glob("*.json")) if os.path.lexists(self.folder) else ():
            if not is_valid_name(path.stem):
                continue
            try:
                agents.append(_read_registration(path))
            except (InvalidInput, msgspec.DecodeError) as error:
                if os.path.lexists(path):  # Else another process has just deleted it.
                    reason = error.reason if isinstance(error, UnreadableFile) else f"{error}."
                    hint = f"Run `agentctl delete {path.stem}`, and register the agent again."
                    why = f"It is not a valid registration. {reason.splitlines()[0]}"
                    skipped.append(SkippedFile(path, why, hint, (NAMESPACE + path.stem,)))
        return agents, skipped


def _read_registration(path: Path) -> AgentSpec:
    if not path.is_file():
        raise InvalidInput("It is not a regular file")
    registration = msgspec.json.decode(read_text(path, limit=AGENT_FILE_BYTES), type=Registration)
    validate_url(registration.remote.url)
    if not 0 < (registration.remote.expires or 1) < _YEAR_5000:
        raise InvalidInput("Its `expires` is not a valid time")
    return registration.to_spec(path)
