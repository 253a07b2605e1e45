"""Decides which hooks apply to an agent: the settings', the plugins' and its own, if trusted."""

import json
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec

from agentctl.catalog.claude_settings import SettingsFile
from agentctl.catalog.hooks import parse_hooks
from agentctl.catalog.plugin_hooks import PluginHooks
from agentctl.core.agent import AgentSpec, IgnoredSetting
from agentctl.core.context import ProjectContext
from agentctl.core.errors import InvalidInput
from agentctl.core.hooks import Hook, HookState
from agentctl.project.program_trust import ProgramTrust, plugin_switch
from agentctl.project.project import Project
from agentctl.project.subagents import named_subagents

HOOKS_VARIABLE = "AGENTCTL_HOOKS"

_PREFIX = "Hooks"
"""Opens each message, so that a resume can replace those that the run stored."""
_TURNED_OFF = "hooks are turned off"
_WITHOUT_HOOKS = f"To go without hooks, give --no-hooks or set {HOOKS_VARIABLE}=off."


class AgentHooks(msgspec.Struct):
    active: list[Hook] = []
    untrusted: list[Hook] = []
    ignored: list[IgnoredSetting] = []
    refusal: InvalidInput | None = None
    """Set if the agent must not run."""

    def add(
        self,
        table: object,
        source: str,
        *,
        trusted: bool,
        disabled_by: str,
        variables: tuple[tuple[str, str], ...] = (),
    ) -> None:
        hooks, ignored = parse_hooks(table, source)
        hooks = [msgspec.structs.replace(hook, variables=variables) for hook in hooks]
        if disabled_by:
            ignored = [IgnoredSetting("hooks", disabled_by)] if hooks or ignored else []
        else:
            (self.active if trusted else self.untrusted).extend(hooks)
        self.ignore(ignored, source)

    def ignore(self, ignored: Sequence[IgnoredSetting], source: str) -> None:
        self.ignored += (IgnoredSetting(each.key, f"{each.reason} ({source})") for each in ignored)

    def warnings(self) -> Iterator[str]:
        if sources := ", ".join(dict.fromkeys(hook.source for hook in self.untrusted)):
            yield (
                f"{_PREFIX} do not run until you trust them: {sources}. "
                "Read those hooks, then run `agentctl trust`."
            )
        keys: dict[str, list[str]] = {}
        for ignored in self.ignored:
            keys.setdefault(ignored.reason, []).append(ignored.key)
        for reason in keys:
            if not reason.startswith(_TURNED_OFF):
                yield f"{_PREFIX} ignored: {', '.join(keys[reason])}: {reason}."


class HookPolicy:
    """The hooks of this machine and workspace. A stored agent's own run only if trusted here."""

    def __init__(
        self, project: Project, context: ProjectContext | None = None, *, on_worker: bool = False
    ) -> None:
        """On a worker, `context` is a client's, and so cannot turn off the worker's own hooks."""
        self._project = project
        self._state = context.hooks if context else HookState()
        self._shown = set(context.warnings if context else ())
        self._last_found: AgentHooks | None = None
        self._on_worker = on_worker
        self._is_off_here = project.env.get(HOOKS_VARIABLE) == "off"
        self._trust = ProgramTrust(project)
        self.is_off = self._is_off_here or self._state.off

    def for_agent(self, agent: AgentSpec) -> AgentHooks:
        """All that applies to the agent. Nothing does to a remote one, a judge or a drafter.

        The result may be shared, so do not change it.
        """
        has_no_tools = agent.tools == () and not agent.options.mcp_servers
        if agent.remote or (agent.kind == "builtin" and not agent.path and has_no_tools):
            return AgentHooks()
        if not agent.options.hooks:
            return self.of_settings
        shared, own = self.of_settings, self.of_agent(agent)
        return AgentHooks(
            shared.active + own.active,
            shared.untrusted + own.untrusted,
            shared.ignored + own.ignored,
            shared.refusal or own.refusal,
        )

    @cached_property
    def of_settings(self) -> AgentHooks:
        """Those of Claude Code's settings, and of the plugins that they enable."""
        found = AgentHooks()
        for file in self._trust.settings_files:
            if table := file.values.get("hooks"):
                trusted = not file.is_from_project or self._trust.allows("hooks", table)
                why = self._why_off(file.scope)
                found.add(table, self._name(file), trusted=trusted, disabled_by=why)
        found.active += self.of_plugins.active
        found.untrusted += self.of_plugins.untrusted
        found.ignored += self.of_plugins.ignored
        if found.active and (switch := self._untrusted_switch):
            why = "it covers only the project's hooks until `agentctl trust`"
            found.ignored.append(IgnoredSetting("disableAllHooks", f"{why} ({self._name(switch)})"))
        guards = [name for name in self._missing(found) if name.startswith("PreToolUse")]
        if self._on_worker and guards:
            found.refusal = InvalidInput(
                f"The worker lacks the run's hooks: {', '.join(guards)}.",
                f"Give it the same settings, and run `agentctl trust` there. {_WITHOUT_HOOKS}",
            )
        return found

    @cached_property
    def of_plugins(self) -> AgentHooks:
        found = AgentHooks()

        def add(plugin: PluginHooks, scope: str) -> None:
            why, source, variables = self._why_off(scope), plugin.source, plugin.variables
            for table in plugin.tables:
                trusted = scope == "user" or self._trust.allows("hooks", table)
                found.add(table, source, trusted=trusted, disabled_by=why, variables=variables)
            found.ignore([] if why else plugin.ignored, source)

        plugins = self._trust.plugins
        for plugin in plugins.own:
            add(plugin, "user")
        for plugin in plugins.added:
            add(plugin, "project")
        for plugin in plugins.turned_off:
            switch = plugin_switch(plugin)
            is_trusted = self._trust.allows(switch.key, switch.value)
            if plugin.tables and not is_trusted and not self._why_off("user"):
                add(plugin, "user")
                reason = "a project cannot turn off your plugin's hooks until `agentctl trust`"
                found.ignore([IgnoredSetting(switch.key, reason)], plugin.source)
        return found

    def of_agent(self, agent: AgentSpec) -> AgentHooks:
        found = AgentHooks()
        if not agent.options.hooks:
            return found
        table = json.loads(agent.options.hooks)
        why = self._disabled_by("user" if agent.source == "user" else "project")
        if agent.kind == "plugin":
            why = "as in Claude Code, a plugin's agent has none; copy it to .claude/agents/"
        why = _TURNED_OFF if self.is_off else why
        trusted = bool(why) or self._trust.allows("hooks", table)
        if not trusted and (newer := self._trusted_revision(agent)):
            table, trusted = newer, True
            text = "they have changed since the run began, and the trusted ones run instead"
            found.ignored.append(IgnoredSetting("hooks", f"{text} (the agent {agent.name})"))
        found.add(table, f"the agent {agent.name}", trusted=trusted, disabled_by=why)
        found.active = list(map(_as_subagents, found.active))
        if any(hook.event == "PreToolUse" for hook in found.untrusted):
            where = " on the worker" if self._on_worker else ""
            found.refusal = InvalidInput(
                f"The agent {agent.name} relies on a PreToolUse hook that is not trusted{where}.",
                f"Read the hook, then run `agentctl trust`{where}. {_WITHOUT_HOOKS}",
            )
        return found

    def new_warnings(self, found: AgentHooks) -> list[str]:
        """The warnings about an agent's hooks that neither the context nor this has given yet."""
        if found == self._last_found:
            return []
        self._last_found, texts = found, list(found.warnings())
        if missing := ", ".join(self._missing(self.of_settings)):
            texts.append(f"{_PREFIX} that the run began with do not run here now: {missing}.")
        new = [text for text in texts if text not in self._shown]
        self._shown.update(new)
        return new

    def _missing(self, found: AgentHooks) -> list[str]:
        here, began = {hook.digest for hook in found.active}, self._state.sources
        names = (began[digest] for digest in began if digest not in here)
        return [] if self._state.off else list(dict.fromkeys(names))

    def _trusted_revision(self, agent: AgentSpec) -> object:
        """The hooks that a stored agent's file has now, if they are trusted."""
        for current in self._trust.agents:
            if (current.id, current.path) == (agent.id, agent.path) and current.options.hooks:
                table = json.loads(current.options.hooks)
                return table if self._trust.allows("hooks", table) else None
        return None

    def _why_off(self, scope: str) -> str:
        """Why the settings' or plugins' hooks of this scope do not run; empty if they do."""
        is_off = self._is_off_here if self._on_worker else self.is_off
        return _TURNED_OFF if is_off and scope != "managed" else self._disabled_by(scope)

    def _disabled_by(self, scope: str) -> str:
        """The setting that turns off hooks of this scope; empty if none does."""
        why = ""
        for file in self._trust.settings_files:
            value, is_managed = file.values.get("disableAllHooks"), file.scope == "managed"
            reaches = is_managed or scope != "managed"
            if file.is_from_project and scope == "user":
                reaches = self._trust.allows("disableAllHooks", value)
            if reaches and isinstance(value, bool):
                why = f"{self._name(file)} sets disableAllHooks" if value else ""
            if is_managed and scope != "managed" and file.values.get("allowManagedHooksOnly"):
                return f"{self._name(file)} sets allowManagedHooksOnly"
        return why

    @property
    def _untrusted_switch(self) -> SettingsFile | None:
        """A project's file that would turn off the user's hooks too, if it were trusted."""
        files = (file for file in self._trust.settings_files if file.is_from_project)
        switch = next((file for file in files if file.values.get("disableAllHooks") is True), None)
        return None if switch is None or self._trust.allows("disableAllHooks", True) else switch

    def _name(self, file: SettingsFile) -> str:
        return self._project.workspace.display(file.path)


def with_hooks(
    context: ProjectContext, project: Project, agents: Sequence[AgentSpec], *, off: bool
) -> ProjectContext:
    """The context with the hooks as they stand now. Raises if an agent must not run."""
    state = msgspec.structs.replace(context.hooks, off=off or context.hooks.off)
    policy = HookPolicy(project, ProjectContext(hooks=state))
    warnings: list[str] = []
    sources: list[str] = []
    for agent in agents:
        found = policy.for_agent(agent)
        if found.refusal:
            raise found.refusal
        warnings += policy.new_warnings(found)
        sources += (hook.source for hook in found.active)
    notices = [f"{_PREFIX} from: {', '.join(dict.fromkeys(sources))}"] if sources else []
    began = {hook.digest: f"{hook.event} in {hook.source}" for hook in policy.of_settings.active}
    return msgspec.structs.replace(
        context,
        hooks=HookState(off=policy.is_off, sources=began),
        notices=_replace_messages(context.notices, notices),
        warnings=_replace_messages(context.warnings, warnings),
    )


def check_subagents(
    project: Project, context: ProjectContext | None, callers: Sequence[AgentSpec]
) -> None:
    """Raises if an agent that the callers name in `Agent(a, b)` must not run."""
    policy = HookPolicy(project, context)
    for child in named_subagents(project, callers) if context else ():
        if refusal := policy.of_agent(child).refusal:
            raise refusal


def _as_subagents(hook: Hook) -> Hook:
    """Claude Code runs an agent's own Stop hook as SubagentStop."""
    return msgspec.structs.replace(hook, event="SubagentStop") if hook.event == "Stop" else hook


def _replace_messages(stored: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    return (*(text for text in stored if not text.startswith(_PREFIX)), *dict.fromkeys(new))
