"""Reads the configuration of MCP servers, from `.mcp.json` or the user's settings."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import msgspec

from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError, InvalidInput
from agentctl.core.model import PermissionRequest
from agentctl.permissions.mcp_names import server_id
from agentctl.system.environment import is_secret_variable

PROJECT_FILE = ".mcp.json"

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_FORMAT_HINT = (
    'A server is {"command": "...", "args": [...], "env": {...}} '
    'or {"type": "http", "url": "...", "headers": {...}}.'
)


class McpStartError(AgentctlError):
    def __init__(self, server: str, cause: str, hint: str | None = None) -> None:
        super().__init__(f"The MCP server {server!r} did not start: {cause}", hint)


class ServerSettings(msgspec.Struct, frozen=True):
    """How to reach a server. Unknown keys are ignored, since other programs share the file."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 300_000
    """Milliseconds for one call."""
    include_tools: list[str] = msgspec.field(default_factory=lambda: ["*"])
    exclude_tools: list[str] = []

    def offers(self, tool: str) -> bool:
        return bool({tool, "*"} & {*self.include_tools}) and tool not in self.exclude_tools


class McpServer(msgspec.Struct, frozen=True):
    """A configured server. Its settings are validated only when an agent needs it."""

    name: str
    raw_settings: Any
    from_project: bool
    """Whether starting it needs permission."""
    origin: str = ""
    """Where it is defined, if not in `.mcp.json` or the user's settings."""
    variables: Mapping[str, str] = {}
    """Such as `CLAUDE_PLUGIN_ROOT`. They are filled in, and set for its process."""

    @property
    def id(self) -> str:
        return server_id(self.name)

    def parse(self) -> ServerSettings:
        subject = f"The MCP server {self.name!r} in {self._source}"
        try:
            settings = msgspec.convert(self.raw_settings, ServerSettings)
        except msgspec.ValidationError as error:
            raise InvalidInput(f"{subject} is not valid: {error}", _FORMAT_HINT) from error
        if bool(settings.command) == bool(settings.url):
            raise InvalidInput(f"{subject} needs either a command or a url.", _FORMAT_HINT)
        return settings

    def resolve(self, env: Mapping[str, str]) -> ServerSettings:
        """The settings with their variables expanded, which may contain secrets."""

        env = {**env, **self.variables}

        def substitute(match: re.Match[str]) -> str:
            name, default = match.groups()
            if default is None and name not in env:
                hint = f"Set it, or write ${{{name}:-default}} in {self._source}."
                raise McpStartError(self.name, f"the variable {name} is not set.", hint)
            return env.get(name) or default or ""

        def expand(text: str) -> str:
            return _VARIABLE.sub(substitute, text)

        settings = self.parse()
        if settings.type == "sse":
            hint = f'Give its streamable HTTP address in {self._source}, with "type": "http".'
            raise McpStartError(self.name, "the SSE transport is not supported.", hint)
        return msgspec.structs.replace(
            settings,
            command=expand(settings.command),
            args=list(map(expand, settings.args)),
            env={**self.variables, **{name: expand(value) for name, value in settings.env.items()}},
            url=expand(settings.url),
            headers={name: expand(value) for name, value in settings.headers.items()},
        )

    def start_request(self, env: Mapping[str, str]) -> PermissionRequest:
        """The request for permission to start it. It shows variables' names, never their values."""
        settings = self.parse()
        values = settings.headers if settings.url else settings.env
        texts = (settings.command, *settings.args, settings.url, *values.values())
        used = dict.fromkeys(name for text in texts for name, _ in _VARIABLE.findall(text))
        lines = [
            f"Connect to: {settings.url}"
            if settings.url
            else f"Start: {shlex.join([settings.command, *settings.args])}",
            *(f"  {name}: {_mask_secret(name, value)}" for name, value in values.items()),
            f"Variables that it asks for: {', '.join(used) or 'none'}",
        ]
        origin = self.origin or f"the project's {PROJECT_FILE}"
        cautions = [f"It comes from {origin}."]
        if settings.command:
            lines.append("It also inherits your environment, without keys and other secrets.")
            cautions.append("It runs outside the sandbox.")
        if secrets := [
            name for name in used if name in env and is_secret_variable(name, env[name])
        ]:
            cautions.append(f"It will receive your {', '.join(secrets)}.")
        lines.append(f"The rule {self.id} also allows every call to its tools.")
        return PermissionRequest(self.id, self.name, self.id, "\n".join(lines), " ".join(cautions))

    @property
    def _source(self) -> str:
        return self.origin or (PROJECT_FILE if self.from_project else "your settings")


class ServerSources(Protocol):
    """Where servers are defined besides `.mcp.json` and the user's settings."""

    def of_agent(self, agent: AgentSpec) -> Iterable[McpServer]:
        """The trusted servers that its own file defines."""

    def of_claude_code(self, agent: AgentSpec) -> Iterable[McpServer]:
        """Those that its `mcpServers` names, of the user's servers in Claude Code."""

    def of_plugins(self, server_id: str) -> Iterable[McpServer]:
        """Those of each plugin that could have a server of this id, which may be a pattern."""


def parse_servers(raw: Mapping[str, Any], *, from_project: bool) -> dict[str, McpServer]:
    """The configured servers, by id."""
    servers: dict[str, McpServer] = {}
    for name, fields in raw.items():
        server = McpServer(name, fields, from_project)
        if (other := servers.setdefault(server.id, server)) is not server:
            raise InvalidInput(
                f"The MCP servers {other.name!r} and {name!r} would both be {server.id}.",
                "Rename one of them.",
            )
    return servers


def load_project_servers(root: Path) -> dict[str, McpServer]:
    path = root / PROJECT_FILE
    if not path.is_file():
        return {}
    try:
        document = json.loads(path.read_text(encoding="utf-8-sig"))
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"{path}:{error.lineno}:{error.colno}: {error.msg}.",
            "Fix the JSON there; it allows neither comments nor trailing commas.",
        ) from error
    except (OSError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"{path} cannot be read: {error}", "It must be UTF-8 JSON.") from error
    if not isinstance(document, dict) or not isinstance(document.get("mcpServers", 0), dict):
        raise InvalidInput(
            f'{path} has no "mcpServers" object.', 'Write {"mcpServers": {"NAME": {...}}}.'
        )
    return parse_servers(document["mcpServers"], from_project=True)


def _mask_secret(name: str, value: str) -> str:
    return "[hidden]" if is_secret_variable(name, value) and not _VARIABLE.search(value) else value
