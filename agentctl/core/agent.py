"""An agent's definition, wherever it came from."""

from typing import Literal

import msgspec

from agentctl.core.settings import Limits

NAMESPACE = "orchestration:"

Kind = Literal["builtin", "plugin", "permanent", "temp", "claude"]


class AgentSpec(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """The resolved name: `Explore`, `superpowers:debugger`, `orchestration:sql-reviewer`."""
    name: str
    kind: Kind
    description: str
    prompt: str
    tools: tuple[str, ...] | None = None
    """None stands for every tool."""
    disallowed_tools: tuple[str, ...] = ()
    model: str | None = None
    limits: Limits = Limits()
    path: str | None = None
    """The agent's file; None for a definition that lives only in a flow."""
    source: str = "workspace"
    """Else `package`, Claude Code's `project` or `user`, a plugin's `NAME@MARKET` or `settings`."""

    @property
    def version(self) -> str:
        """Identifies what the agent does, whatever it is called and wherever it lives."""
        import hashlib

        denied = set(self.disallowed_tools)
        tools = None if self.tools is None else sorted(set(self.tools) - denied)
        prompt = self.prompt.replace("\r\n", "\n").strip()
        behaviour = (prompt, tools, sorted(denied), self.model)
        return hashlib.sha256(msgspec.json.encode(behaviour)).hexdigest()[:12]
