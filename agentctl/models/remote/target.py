"""A remote agent's endpoint together with its signing key, which its registration lacks."""

import msgspec

from agentctl.core.agent import RemoteEndpoint
from agentctl.models.remote.signing import Key

REF_PREFIX = "a2a:"


class RemoteTarget(msgspec.Struct, frozen=True):
    name: str
    remote: RemoteEndpoint
    key: Key | None
    is_registered: bool = True
    """False once it has been deleted; a resumed run may not need it any more."""

    @property
    def announcement(self) -> str:
        signed = f", signed with the key {self.key.id!r}" if self.key else ""
        return f"Remote: {self.name}'s prompts go to {self.remote.url}{signed}"


def is_remote(ref: str) -> bool:
    return ref.startswith(REF_PREFIX)
