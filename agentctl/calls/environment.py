"""What calls share and what outlives them: tools, allow rules and connections to models."""

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cache
from pathlib import Path

import msgspec

from agentctl.calls.agent_servers import AgentServers
from agentctl.calls.gate import RateLimitState
from agentctl.changes.tracker import ChangeTracker
from agentctl.core.guards import NO_GUARDS
from agentctl.core.limits import ATTACHMENT_BYTES
from agentctl.models.pool import ModelPool
from agentctl.models.refs import PROVIDERS
from agentctl.permissions.paths import real_path
from agentctl.permissions.rules import AllowRules
from agentctl.project.project import Project
from agentctl.tools.manager import ToolManager

Warn = Callable[[str], None]

# The first words of the variables that say which server a model is on, and how to log in to it.
_MODEL_PREFIXES = {"AGENTCTL", "CLAUDE", "CLOUD"} | {
    variable.partition("_")[0]
    for provider in PROVIDERS.values()
    for variable in (*provider.key_variables, provider.url_variable)
}


class Connections:
    """Open models, and the rate limits that their providers have signalled."""

    def __init__(self, warn: Warn) -> None:
        self.rate_limits = RateLimitState()
        self._warn = warn
        self._pools: dict[bytes, ModelPool] = {}

    def pool(self, project: Project) -> ModelPool:
        """The models for a project. They stay open for others with its prices and credentials."""
        env = project.model_env
        names = (name for name in env if name.partition("_")[0] in _MODEL_PREFIXES)
        credentials = ascii(sorted((name, env[name]) for name in names))
        settings = project.priced_settings
        identity = (settings.prices, settings.context_windows, credentials)
        key = msgspec.json.encode(identity, order="sorted")
        if key not in self._pools:
            self._pools[key] = ModelPool(settings, env, self._warn)
        return self._pools[key]

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()


class CallEnvironment:
    """The tools and models that calls may use.

    `allow` and `extra_dirs` are all that is granted: the creator adds those of the settings where
    they apply. Shared `connections` are left open by `aclose`.
    """

    def __init__(
        self,
        project: Project,
        allow: Iterable[str],
        extra_dirs: Iterable[str | Path],
        warn: Warn,
        connections: Connections | None = None,
    ) -> None:
        self.project = project
        self.allowed = list(allow)
        self.rules = AllowRules(self.allowed)
        self.guards = NO_GUARDS
        """This machine's own, which hold beside those that a run has stored or a client sends."""
        self.extra_dirs = [Path(folder) for folder in extra_dirs]
        self.worktree: Path | None = None
        """The working folder of a run with `--worktree`."""
        self.tracker: ChangeTracker | None = None
        """Set by a run whose changes to files can be shown and undone."""
        self.reads_skills = True
        """Whether a call may open the folders of this machine's skills."""
        self.writes_memory = False
        """Whether an agent may write its memory folder. Only the user's own calls get this."""
        self.connections = connections or Connections(warn)
        self._owns_connections = connections is None
        self._warn = warn
        self.warn_once = cache(warn)
        self.attachment_bytes = ATTACHMENT_BYTES
        """How much one call may read as images and PDFs."""
        self._servers = AgentServers(project, self.warn_once)
        self._tools: dict[Path, ToolManager] = {}

    @property
    def folder(self) -> Path:
        """Where the steps outside any `worktree[...]` group work."""
        return self.worktree or self.project.workspace.root

    def tracking_command(self, folder: Path | None) -> AbstractAsyncContextManager[None]:
        """Wraps a program that works in a folder, by default the workspace."""
        folder = folder or self.project.workspace.root
        return self.tracker.tracking_command(folder) if self.tracker else nullcontext()

    def tracking_edit(self, key: str, path: Path) -> AbstractAsyncContextManager[None]:
        """Wraps a step's change to one path."""
        return self.tracker.tracking_edit(key, path) if self.tracker else nullcontext()

    def grant(self, rule: str) -> None:
        """Add an allow rule for all later tool calls."""
        self.rules.add(rule)
        self.allowed.append(rule)

    def tools(self, folder: Path | None = None) -> ToolManager:
        """The tools for a working folder. The default is the workspace."""
        project = self.project
        folder = folder or project.workspace.root
        if folder not in self._tools:
            servers = project.settings.mcp_servers
            self._tools[folder] = ToolManager(
                folder,
                self.extra_dirs_for(folder),
                project.env,
                self.rules,
                servers,
                self._warn,
                self._servers,
            )
        return self._tools[folder]

    def extra_dirs_for(self, folder: Path) -> list[Path]:
        """The further folders that tools may use. From a worktree, none leads to the checkout."""
        workspace = self.project.workspace
        if folder == workspace.root or not (top := workspace.repository):
            return self.extra_dirs
        copy = workspace.top_of_copy(folder)
        usable: list[Path] = []
        for extra in map(real_path, self.extra_dirs):
            if top.is_relative_to(extra) and extra != top:
                self.warn_once(f"{extra} is not added in a worktree, since it holds the checkout.")
            elif extra.is_relative_to(top) and not extra.is_relative_to(workspace.state_dir):
                usable += filter(Path.is_dir, [copy / extra.relative_to(top)])
            else:
                usable.append(extra)
        return usable

    async def close_tools(self, folder: Path) -> None:
        """Stop the shell and the MCP servers of a working folder that is done with."""
        if tools := self._tools.pop(folder, None):
            await tools.aclose()

    async def aclose(self) -> None:
        for tools in self._tools.values():
            await tools.aclose()
        if self._owns_connections:
            await self.connections.aclose()
