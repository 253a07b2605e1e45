"""Builds what a model is given for a call: its system prompt, tools, hooks and limits."""

from pathlib import Path

import msgspec

from agentctl.calls.agent_tool import Delegator
from agentctl.calls.call import Call
from agentctl.calls.environment import CallEnvironment
from agentctl.calls.gate import RequestGate
from agentctl.calls.instructions_on_read import OnReadInstructions
from agentctl.calls.memory import MemoryAccess, memory_access
from agentctl.calls.permissions import CallPermissions
from agentctl.calls.recorder import StepRecorder
from agentctl.calls.skills import CallSkills, SkillLibrary
from agentctl.calls.system_prompt import system_prompt
from agentctl.calls.tool_limit import limit_tools
from agentctl.calls.web_search import may_search
from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.core.guards import Guards
from agentctl.core.limits import MAX_TURNS
from agentctl.core.model import NO_DELEGATION, Delegation, Request, files_not_taken
from agentctl.core.settings import Limits
from agentctl.permissions.guards import guards_for, guards_in_worktree, restrict
from agentctl.permissions.mcp_names import with_listed_servers
from agentctl.runtime.deadline import Deadline
from agentctl.tools.media.read import read_tool
from agentctl.tools.todo_write import TODO_TOOL


class RequestBuilder:
    """Joins an agent to its project. Without a `context`, it gets only its own prompt and tools."""

    def __init__(self, environment: CallEnvironment, context: ProjectContext | None) -> None:
        self._environment = environment
        self._context = context
        self._skills = SkillLibrary(context, environment) if context else None

    def guards(self, call: Call) -> Guards:
        """Those of this machine, the run, the call's callers and its agent, together."""
        guards = self._environment.guards | call.guards
        if self._context:
            guards = guards_for(guards | self._context.guards, call.agent)
        workspace = self._environment.project.workspace
        if call.folder and call.folder != workspace.root and (top := workspace.repository):
            copy = workspace.top_of_copy(call.folder)
            return guards_in_worktree(guards, workspace.root, call.folder, top, copy)
        return guards

    def recorder(self, call: Call, deadline: Deadline) -> StepRecorder:
        """The recorder for one attempt. `build` gives it its tools."""
        rules = self._memory(call).allow_rules(self._environment)
        permissions = CallPermissions(call, rules, self.guards(call), deadline, self._folder(call))
        return StepRecorder(call, permissions, self._environment)

    async def build(
        self,
        call: Call,
        recorder: StepRecorder,
        limits: Limits,
        gate: RequestGate,
        delegator: Delegator | None,
    ) -> Request:
        environment, context = self._environment, self._context
        folder, memory = self._folder(call), self._memory(call)
        if call.agent.options.isolation and folder == environment.project.workspace.root:
            environment.warn_once(
                f"{call.agent.name}: `isolation` is ignored, so it works in the workspace itself. "
                "It holds for a flow's step that names the agent, in a git repository."
            )
        agent = restrict(_with_tools(call, memory), recorder.guards)
        # A back end with tools of its own gets the agent's list through `Delegation` instead.
        toolbox = recorder.toolbox = await environment.tools(folder).open_toolbox(
            _without_tools(call) if call.model.delegates else agent,
            recorder,
            guards=recorder.guards,
            own_dirs=memory.folders,
        )
        skills = CallSkills(self._skills, call, agent, toolbox) if self._skills else None
        if context:
            sent = (file for done in call.progress.results for file in done.attachments)
            room = environment.attachment_bytes - sum(len(file.data) for file in sent)
            toolbox.add(read_tool(room), TODO_TOOL)
            if delegator and context.subagents:
                toolbox.add(delegator.tool(agent, context.subagents))
        limit_tools(toolbox, agent, call.model.ref.partition(":")[0], environment.warn_once)
        if call.model.delegates and agent.options.temperature is not None:
            environment.warn_once(f"`temperature` is ignored: {call.model.ref} takes none.")
        if call.messages and (call.model.delegates or call.model.target):
            environment.warn_once(
                f"{call.model.ref} takes no earlier messages, so it gets the conversation as text "
                "in its prompt, without images and never compacted."
            )
        on_read = OnReadInstructions(call, context, folder)
        return Request(
            system=system_prompt(call, agent, context, skills, memory, folder),
            messages=call.messages,
            prompt=self._prompt(call),
            attachments=call.attachments,
            toolbox=on_read.toolbox(recorder),
            max_tokens=limits.max_tokens,
            max_turns=limits.max_turns or MAX_TURNS,
            on_text=call.observer.text_receiver(call.step.key),
            on_wait=gate.on_wait,
            gate=gate,
            supervisor=recorder,
            hooks=on_read.hooks(recorder.hooks),
            turns=[event.turn for event in call.progress.turns],
            on_turn=recorder.record_turn,
            schema=call.schema or "",
            effort=agent.options.effort,
            temperature=agent.options.temperature,
            web_search=self._may_search(call, agent, recorder),
            delegation=(
                self._delegation(agent, recorder, folder, memory)
                if call.model.delegates
                else NO_DELEGATION
            ),
        )

    def _delegation(
        self, agent: AgentSpec, recorder: StepRecorder, folder: Path, memory: MemoryAccess
    ) -> Delegation:
        environment = self._environment
        return Delegation(
            tools=agent.tools,
            disallowed_tools=agent.disallowed_tools,
            rules=lambda: [*environment.allowed, *memory.rules],
            ask=recorder.guards.ask,
            root=str(folder),
            extra_dirs=tuple(map(str, (*environment.extra_dirs_for(folder), *memory.folders))),
            read_only_dirs=tuple(map(str, recorder.toolbox.read_only_dirs)),
        )

    def _prompt(self, call: Call) -> str:
        """The call's text, with notes in place of its files for a back end that takes only text."""
        if not (call.attachments and (call.model.delegates or call.model.target)):
            return call.text
        self._environment.warn_once(files_not_taken(call.model.ref))
        notes = (file.substitute("this model does not take it") for file in call.attachments)
        return "\n".join([call.text, *notes])

    def _folder(self, call: Call) -> Path:
        return call.folder or self._environment.project.workspace.root

    def _memory(self, call: Call) -> MemoryAccess:
        return memory_access(call, self._environment, self._context)

    def _may_search(self, call: Call, agent: AgentSpec, recorder: StepRecorder) -> bool:
        if self._context is None or call.model.delegates:
            return False
        environment, hooks = self._environment, recorder.hooks.active if recorder.hooks else ()
        return may_search(agent, environment.rules, recorder.guards, hooks, environment.warn_once)


def _with_tools(call: Call, memory: MemoryAccess) -> AgentSpec:
    """The agent with all the tools that its file gives it, if the call is one that has tools."""
    if call.step.purpose == "agent" and call.model.offers_tools:
        return memory.add_tools(call.restricted or with_listed_servers(call.agent))
    return _without_tools(call)


def _without_tools(call: Call) -> AgentSpec:
    return msgspec.structs.replace(call.agent, tools=())
