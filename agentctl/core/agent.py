"""`AgentSpec`: an agent's definition, whichever file, flow or server it came from."""

from typing import Any, Literal

import msgspec

from agentctl.core.settings import Limits

NAMESPACE = "orchestration:"

AgentKind = Literal["builtin", "plugin", "permanent", "temp", "claude", "remote"]


class Skill(msgspec.Struct, frozen=True, kw_only=True):
    name: str = ""
    description: str = ""
    tags: tuple[str, ...] = ()

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "tags": list(self.tags)}


class RemoteEndpoint(msgspec.Struct, frozen=True, kw_only=True):
    """The endpoint of a remote agent. It holds no secret, because Plans are journalled."""

    url: str
    binding: str = "JSONRPC"
    protocol: str = ""
    """The version of A2A; empty if the card names none."""
    tenant: str = ""
    title: str = ""
    """The name on its card, which may not be a valid name in a flow."""
    card_id: str | None = None
    card_url: str | None = None
    key_id: str | None = None
    key_handle: str | None = None
    """The key under which the keyring stores its secret."""
    tasks: tuple[str, ...] = ()
    skills: tuple[Skill, ...] = ()
    expires: float | None = None
    """When the registration expires, in seconds since the epoch."""


PermissionMode = Literal[
    "default", "manual", "acceptEdits", "auto", "dontAsk", "bypassPermissions", "plan"
]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
MemoryScope = Literal["user", "project", "local"]


class IgnoredSetting(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str
    reason: str
    matters: bool = True
    """Whether it would change what the agent does. Only `show` lists the others."""


class ServerName(msgspec.Struct, frozen=True):
    """An MCP server in an agent's file. Its definition may hold keys, so it stays in the file."""

    name: str
    digest: str = ""
    """A hash of its definition. Empty for a server that is defined elsewhere."""
    adds_tools: bool = True
    """False for Copilot's, whose tools an agent has only if `tools` covers them."""

    @property
    def is_inline(self) -> bool:
        return bool(self.digest)


class AgentOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How an agent runs, beyond its prompt, tools and model. Only `schema` is in its version."""

    skills: tuple[str, ...] = ()
    permission_mode: PermissionMode | None = None
    hooks: str = ""
    """As JSON, since an `AgentSpec` must be hashable."""
    mcp_servers: tuple[ServerName, ...] = ()
    effort: Effort | None = None
    temperature: float | None = None
    memory: MemoryScope | None = None
    omit_instructions: bool = False
    isolation: Literal["worktree"] | None = None
    ignored: tuple[IgnoredSetting, ...] = ()
    schema: str = ""
    """The JSON Schema of its answers, as JSON."""
    schema_file: str = ""
    """The file that `schema` is read from, as the agent's file names it."""

    def includes(self, other: "AgentOptions") -> bool:
        """Whether every option that `other` sets has the same value here."""
        unset, names = AgentOptions(), set(self.__struct_fields__) - {"ignored", "mcp_servers"}
        # A definition's file names its base's servers, without their settings and keys.
        servers = {server.name for server in other.mcp_servers if server.adds_tools}
        return servers <= {server.name for server in self.mcp_servers} and all(
            getattr(other, name) in (getattr(unset, name), getattr(self, name)) for name in names
        )


class AgentSpec(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True):
    id: str
    """The resolved name: `Explore`, `superpowers:debugger`, `orchestration:sql-reviewer`."""
    name: str
    kind: AgentKind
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
    """Or `package`, Claude Code's `project` or `user`, a plugin's `NAME@MARKET` or `settings`."""
    remote: RemoteEndpoint | None = None
    options: AgentOptions = AgentOptions()

    @property
    def version(self) -> str:
        """A hash of the agent's prompt, tools, model and schema. Renaming or moving keeps it."""
        import hashlib

        denied = set(self.disallowed_tools)
        tools = None if self.tools is None else sorted(set(self.tools) - denied)
        prompt = self.prompt.replace("\r\n", "\n").strip()
        # Only a remote agent's name is known, and a new URL does not make it a new agent.
        behaviour = (self.name,) if self.remote else (prompt, tools, sorted(denied), self.model)
        schema = self.options.schema_file or self.options.schema
        encoded = msgspec.json.encode((*behaviour, schema) if schema else behaviour)
        return hashlib.sha256(encoded).hexdigest()[:12]
