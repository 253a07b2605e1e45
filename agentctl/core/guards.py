"""`Guards`: the deny rules, ask rules and permission mode that bind a call."""

from typing import Literal

import msgspec

OnAsk = Literal["ask", "deny"]
"""What a run does when an agent needs permission that no rule gives."""


class Guards(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Limits that no allow rule or answer lifts. Relative paths start from the workspace."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    plan: bool = False
    """Only tools that read are offered."""
    dont_ask: bool = False
    """Whatever would need a question is refused."""

    def __or__(self, other: "Guards") -> "Guards":
        if other in (NO_GUARDS, self):
            return self
        return Guards(
            deny=tuple(dict.fromkeys(self.deny + other.deny)),
            ask=tuple(dict.fromkeys(self.ask + other.ask)),
            plan=self.plan or other.plan,
            dont_ask=self.dont_ask or other.dont_ask,
        )


NO_GUARDS = Guards()
