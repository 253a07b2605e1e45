"""What the `memory` setting adds to a call: a section of the prompt, and a folder to write."""

from pathlib import Path

import msgspec

from agentctl.calls.call import Call
from agentctl.calls.environment import CallEnvironment
from agentctl.calls.instructions import is_agent_work
from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.permissions.grants import grant_for
from agentctl.permissions.paths import real_path, scope_for_path
from agentctl.permissions.rules import AllowRules
from agentctl.project.memory import MEMORY_FILE, MEMORY_LINES, memory_folder, memory_key
from agentctl.system.disk import encodable


class MemoryAccess(msgspec.Struct, frozen=True):
    """An agent's right to use its memory folder. The default grants nothing."""

    folders: tuple[Path, ...] = ()
    rules: tuple[str, ...] = ()
    """They are added both to the agent's tools and to the call's allow rules."""

    def add_tools(self, agent: AgentSpec) -> AgentSpec:
        if agent.tools is None or not self.rules:
            return agent
        return msgspec.structs.replace(agent, tools=(*agent.tools, *self.rules))

    def allow_rules(self, environment: CallEnvironment) -> AllowRules:
        return AllowRules([*environment.allowed, *self.rules]) if self.rules else environment.rules


def memory_access(
    call: Call, environment: CallEnvironment, context: ProjectContext | None
) -> MemoryAccess:
    if not (context and is_agent_work(call) and environment.writes_memory):
        return MemoryAccess()
    if (folder := memory_folder(environment.project, call.agent)) is None:
        return MemoryAccess()
    root = call.folder or environment.project.workspace.root
    return access_to(folder, root, delegates=call.model.delegates)


def access_to(folder: Path, working_folder: Path, *, delegates: bool) -> MemoryAccess:
    root = real_path(working_folder)
    name = folder.relative_to(root) if folder.is_relative_to(root) else folder
    scope = f"{scope_for_path(encodable(str(name)))}/**"
    # Claude Code cannot limit Read to a folder, and itself gives such an agent all of it.
    read = "Read" if delegates else f"Read({scope})"
    return MemoryAccess((folder,), (read, f"Write({scope})", f"Edit({scope})"))


def memory_section(agent: AgentSpec, context: ProjectContext, access: MemoryAccess) -> str:
    text = context.memories.get(memory_key(agent), "") if agent.options.memory else ""
    parts = []
    if access.folders and grant_for(agent, "Write"):
        parts.append(
            f"You have a folder that lasts from one task to the next: {access.folders[0]}\n"
            "Save there, with Write and Edit, what will help with later tasks. "
            f"The first {MEMORY_LINES} lines of its {MEMORY_FILE} are shown to you each time, so "
            "keep that file short, and put details in other files that it names."
        )
    if text:
        parts.append(f"Your {MEMORY_FILE}, as it was when this run began:\n\n{text}")
    return encodable("\n\n".join(["# Memory", *parts])) if parts else ""
