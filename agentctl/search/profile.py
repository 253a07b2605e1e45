"""What search knows of an agent."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from agentctl.core.agent import AgentSpec

_JOINTS = re.compile(r"[-_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def as_words(name: str) -> str:
    """`sql-reviewer`, `sql_reviewer` and `SQLReviewer` are each two words."""
    return " ".join(_JOINTS.sub(" ", name).split())


class Profile(NamedTuple):
    name: str
    description: str
    body: str = ""
    abilities: tuple[str, ...] = ()
    """The tasks and skills on a remote agent's card."""
    uses: tuple[str, ...] = ()
    """Prompts that it has handled well."""

    @classmethod
    def of(cls, agent: AgentSpec, uses: Sequence[str] = ()) -> "Profile":
        abilities: list[str] = []
        if remote := getattr(agent, "remote", None):
            abilities += map(as_words, remote.tasks)
            abilities += (
                " ".join([f"{as_words(skill.name)}:", skill.description, *skill.tags])
                for skill in remote.skills
            )
        return cls(agent.name, agent.description, agent.prompt, tuple(abilities), tuple(uses))

    @property
    def summary(self) -> str:
        return f"{as_words(self.name)}: {self.description}"
