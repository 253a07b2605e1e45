"""How a server meets its callers."""

from dataclasses import dataclass

from agentctl.models.remote.signing import Key


@dataclass(frozen=True)
class Site:
    key: Key | None = None
    url: str | None = None
    """Where callers reach it, if that is not where it listens."""
    accepts_registrations: bool = False
