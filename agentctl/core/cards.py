"""An agent's public card: what it is for, and where it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentctl.core.agent import AgentSpec, Skill

ID_SCHEME = "agent://"
AUTH_METHOD = "hmac_sha256"
SECRET_FIELD = "shared_secret"


@dataclass(kw_only=True)
class AgentCard:
    """Read as `card.name` or `card["name"]`. A secret given in `auth` is kept out of sight."""

    id: str = ""
    name: str
    description: str = ""
    url: str | None = None
    """None for a local agent."""
    supportedTasks: Sequence[str] = field(default_factory=list)  # noqa: N815
    skills: Sequence[Skill] = field(default_factory=list)
    auth: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        self.id = self.id or ID_SCHEME + self.name
        self.supportedTasks = list(self.supportedTasks)
        self.skills = msgspec.convert(self.skills, list[Skill])
        auth = dict(self.auth or {})
        secret = auth.pop(SECRET_FIELD, None)
        self.auth = auth if auth or secret else None
        # A closure, so that not even `vars(card)` shows it.
        self._secret = (lambda: secret) if secret else None

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __contains__(self, key: str) -> bool:
        return key in self.to_dict()

    def get(self, key: str, default: Any = None) -> Any:
        return self.to_dict().get(key, default)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "description": self.description,
            "url": self.url,
            "supportedTasks": list(self.supportedTasks),
            "skills": [skill.to_dict() for skill in self.skills],
            "auth": None if self.auth is None else dict(self.auth),
        }


def with_its_secret(card: AgentCard) -> dict[str, Any]:
    """For registering alone."""
    fields = card.to_dict()
    if card._secret:
        fields["auth"] = {**(card.auth or {}), SECRET_FIELD: card._secret()}
    return fields


def card_of(agent: AgentSpec) -> AgentCard:
    """`name` is what a flow writes to call it."""
    name, remote = agent.id if agent.kind == "plugin" else agent.name, agent.remote
    if remote is None:
        return AgentCard(name=name, description=agent.description)
    return AgentCard(
        id=remote.card_id or "",
        name=name,
        description=agent.description,
        url=remote.url,
        supportedTasks=remote.tasks,
        skills=remote.skills,
        auth={"method": AUTH_METHOD, "key_id": remote.key_id} if remote.key_id else None,
    )
