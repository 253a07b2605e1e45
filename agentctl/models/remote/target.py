"""A remote agent as a call needs it. Unlike its registration, this holds the secret."""

from dataclasses import dataclass

from agentctl.core.agent import Remote
from agentctl.models.remote.signing import Key

REF_PREFIX = "a2a:"


@dataclass(frozen=True)
class Target:
    name: str
    remote: Remote
    key: Key | None
    is_registered: bool = True
    """False once it has been deleted; a resumed run may not need it any more."""


def is_remote(ref: str) -> bool:
    return ref.startswith(REF_PREFIX)
