"""Gives a call its skills: the preloaded texts, the list of the others, and the Skill tool."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from agentctl.calls.call import Call
from agentctl.calls.environment import CallEnvironment
from agentctl.catalog.skill_file import read_skill_text
from agentctl.catalog.skills import SKILL_FILE, FoundSkill
from agentctl.core.agent import AgentSpec
from agentctl.core.context import ProjectContext
from agentctl.core.errors import InvalidInput
from agentctl.core.events import Notice
from agentctl.core.model import ToolResult
from agentctl.core.skills import AgentSkill, Skills, fill_variables, ignored_keys_warning
from agentctl.core.text import extract_task, pluralize
from agentctl.models.pricing import context_window
from agentctl.permissions.grants import format_rules, grant_for
from agentctl.permissions.guards import rule_for_call
from agentctl.permissions.paths import real_path
from agentctl.system.disk import encodable
from agentctl.tools.context import ToolContext
from agentctl.tools.tool import Arguments, Tool, ToolError
from agentctl.tools.toolbox import StepToolbox

if TYPE_CHECKING:
    from agentctl.search.words import SmallIndex

SKILL = "Skill"
_LIST_SHARE_OF_CONTEXT = 0.01
_CHARACTERS_PER_TOKEN = 4
_DEFAULT_CONTEXT_TOKENS = 200_000
_SUGGESTIONS = 5

_DESCRIPTION = "Load a skill's instructions, to follow them. The system prompt lists the skills."
_USE_THE_TOOL = (
    "A skill holds instructions for one kind of work. When one of these fits your task, "
    "load it with the Skill tool before you begin."
)
_USE_READ = (
    "A skill holds instructions for one kind of work. When one of these fits your task, "
    "read its file before you begin. There, ${CLAUDE_SKILL_DIR} stands for that file's folder, "
    "${CLAUDE_PROJECT_DIR} for your working folder, and $ARGUMENTS for your task."
)


class SkillArguments(Arguments):
    skill: Annotated[str, Meta(max_length=500, description="The skill's name, as it is listed.")]
    args: Annotated[str, Meta(description="Arguments, if the skill takes any.")] = ""


class SkillLibrary:
    """A context's skills, with what all of a caller's calls share."""

    def __init__(self, context: ProjectContext, environment: CallEnvironment) -> None:
        self.skills = context.skills
        self.environment = environment
        self._warned = set(context.warnings)

    def local(self, skill: AgentSkill) -> FoundSkill | None:
        """The skill on this machine.

        It is found by name. A stored path opens nothing, since a context may come from a
        Temporal client or a cloned journal.
        """
        found = self._local_skills.get(skill.name)
        return None if found is None or found.skill.hidden else found

    def text(self, skill: AgentSkill) -> str:
        """The skill's instructions. Raises `InvalidInput`."""
        if skill.text is not None:
            return skill.text
        if (found := self.local(skill)) is None:
            raise InvalidInput(f"The skill {skill.name!r} is no longer there.")
        return read_skill_text(Path(found.file))

    def nearest(self, task: str, among: Sequence[AgentSkill]) -> list[tuple[AgentSkill, float]]:
        """The skills with their keyword scores, best first."""
        names = (skill.name for skill in self.skills.entries)
        scores = dict(zip(names, self._index.scores(task), strict=True))
        return sorted(((skill, scores[skill.name]) for skill in among), key=lambda pair: -pair[1])

    def warn_once(self, call: Call, text: str | None) -> None:
        if text and text not in self._warned:
            self._warned.add(text)
            call.observer.publish(Notice(text, warning=True))

    @cached_property
    def _local_skills(self) -> Mapping[str, FoundSkill]:
        environment = self.environment
        return environment.project.catalog().skills.by_name if environment.reads_skills else {}

    @cached_property
    def _index(self) -> "SmallIndex":
        from agentctl.search.words import SmallIndex

        return SmallIndex([f"{skill.name} {skill.description}" for skill in self.skills.entries])


class SkillPrompt(msgspec.Struct, frozen=True):
    """The parts of a system prompt that skills decide."""

    agent_prompt: str
    """With its variables filled in."""
    preloaded: str = ""
    full_list: str = ""
    selected_list: str = ""
    """In place of a list that is too long. It depends on the task, so it is not stable text."""


class CallSkills:
    """The skills of one call: the parts of its prompt, and the Skill tool in its toolbox."""

    def __init__(
        self, library: SkillLibrary, call: Call, agent: AgentSpec, toolbox: StepToolbox
    ) -> None:
        """`agent` has the tools that the call really gets."""
        self._library, self._call, self._agent = library, call, agent
        self._root = toolbox.root
        self._readable = toolbox.read_only_dirs
        is_work = call.step.purpose == "agent" and not agent.remote
        self._offered = self._find_offered() if is_work else []
        preloaded = self._preload() if is_work and agent.options.skills else ""
        self.prompt = SkillPrompt(self._agent_prompt(), preloaded, *self._lists())
        if self._offered:
            toolbox.add(Tool(SKILL, _DESCRIPTION, SkillArguments, self._run, self._replayed))

    def _find_offered(self) -> list[AgentSkill]:
        offered = skills_on_offer(self._library.skills, self._agent)
        if not (offered and self._call.model.delegates):
            return offered
        # Claude Code's own Skill tool would run a skill's commands and grant its `allowed-tools`.
        if grant_for(self._agent, "Read") is None:
            text = f"On claude-code, {self._agent.name} needs the Read tool to load a skill."
            self._library.warn_once(self._call, text)
            return []
        return [skill for skill in offered if self._is_in_root(skill) or self._library.local(skill)]

    def _agent_prompt(self) -> str:
        agent = self._agent
        if "${CLAUDE_" not in agent.prompt:
            return agent.prompt
        path = Path(agent.path or "")
        roots = [root for root in self._library.skills.plugin_roots if path.is_relative_to(root)]
        own = max(roots, key=len, default="") if agent.kind == "plugin" else ""
        return fill_variables(agent.prompt, self._variables(own))

    def _preload(self) -> str:
        library, sections = self._library, []
        for warning in library.skills.warnings(self._agent):
            library.warn_once(self._call, warning)
        for skill in library.skills.preloaded(self._agent):
            try:
                sections.append(f"# Skill: {skill.name}\n\n{self._load(skill, '')}")
            except InvalidInput as error:
                library.warn_once(self._call, f"{self._agent.name} lacks a skill. {error.message}")
        return "\n\n".join(sections)

    def _lists(self) -> tuple[str, str]:
        """The list of all skills on offer or, if that is too long, of the nearest to the task."""
        if not self._offered:
            return "", ""
        delegates = self._call.model.delegates
        lines = {skill.name: self._line(skill) for skill in self._offered}
        tokens = context_window(self._call.model.ref) or _DEFAULT_CONTEXT_TOKENS
        room = tokens * _LIST_SHARE_OF_CONTEXT * _CHARACTERS_PER_TOKEN
        listed = self._offered
        if is_selected := sum(map(len, lines.values())) > room:
            task, listed = extract_task(self._call.text) or self._agent.description, []
            for skill, _ in self._library.nearest(task, self._offered):
                room -= len(lines[skill.name])
                if listed and room < 0:
                    break
                listed.append(skill)
        for skill in listed if delegates else ():
            self._open_folder(skill)
        text = "".join(lines[skill.name] for skill in listed)
        text = f"# Skills\n\n{_USE_READ if delegates else _USE_THE_TOOL}\n{text}"
        if (rest := len(lines) - len(listed)) and not delegates:
            text += (
                f"\n\nNot listed: {pluralize(rest, 'skill')} further from your task. "
                "To search them, give the Skill tool a few keywords in place of a name."
            )
        return ("", text) if is_selected else (text, "")

    def _line(self, skill: AgentSkill) -> str:
        other = self._folder(skill) / SKILL_FILE if self._call.model.delegates else skill.alias
        name = f"{skill.name} ({other})" if other else skill.name
        return encodable(f"\n- {name}: {skill.description}".removesuffix(": "))

    async def _run(self, arguments: SkillArguments, context: ToolContext) -> ToolResult:
        skill = self._find(arguments.skill)
        if skill is None:
            ranked = self._library.nearest(arguments.skill, self._offered)
            matches = [each for each, score in ranked if score] or self._offered
            nearest = "".join(map(self._line, matches[:_SUGGESTIONS]))
            raise ToolError(f"You have no skill {arguments.skill!r}. The nearest are:{nearest}")
        asks = context.guards.ask
        if not _rule_for(asks, arguments.skill):
            # The question was not put, so another of its names must not get around the rule.
            for name in (
                each for each in (skill.name, skill.alias) if each and _rule_for(asks, each)
            ):
                raise ToolError(f"Load this skill as {name!r}: it needs the user's approval.")
        self._library.warn_once(self._call, ignored_keys_warning(skill))
        try:
            return ToolResult(self._load(skill, arguments.args))
        except InvalidInput as error:
            raise ToolError(error.message) from None

    def _replayed(self, arguments: Mapping[str, Any]) -> None:
        if skill := self._find(str(arguments.get("skill"))):
            self._open_folder(skill)

    def _find(self, name: str) -> AgentSkill | None:
        skill = self._library.skills.find(name, self._agent)
        return skill if skill in self._offered else None

    def _load(self, skill: AgentSkill, arguments: str) -> str:
        folder = encodable(str(self._folder(skill)))
        values = self._variables(skill.plugin_root) | {"CLAUDE_SKILL_DIR": folder}
        text = fill_variables(
            self._library.text(skill), values, arguments.strip(), skill.argument_names
        )
        self._open_folder(skill)
        return f"Base directory for this skill: {folder}\n\n{text}"

    def _open_folder(self, skill: AgentSkill) -> None:
        if not self._is_in_root(skill) and (found := self._library.local(skill)):
            folder = Path(found.skill.folder)
            if folder not in self._readable and not folder.is_relative_to(self._root):
                self._readable.append(folder)

    def _folder(self, skill: AgentSkill) -> Path:
        return self._workspace_root / skill.folder

    def _is_in_root(self, skill: AgentSkill) -> bool:
        return self._folder(skill).is_relative_to(self._root)

    @cached_property
    def _workspace_root(self) -> Path:
        return real_path(self._library.environment.project.workspace.root)

    def _variables(self, plugin_root: str) -> dict[str, str]:
        return {"CLAUDE_PROJECT_DIR": encodable(str(self._root)), "CLAUDE_PLUGIN_ROOT": plugin_root}


def skills_on_offer(skills: Skills, agent: AgentSpec) -> list[AgentSkill]:
    """Those that the agent may load with its Skill tool."""
    if not (skills.entries and (grant := grant_for(agent, SKILL))):
        return []
    return [
        skill
        for skill in skills.entries
        if not (skill.hidden or _is_named(skill, grant.never))
        and (grant.only is None or _is_named(skill, grant.only))
    ]


def _is_named(skill: AgentSkill, scopes: Sequence[str]) -> bool:
    """Whether a scope of `Skill(...)` matches one of its names."""
    rules, names = format_rules(SKILL, scopes), filter(None, (skill.name, skill.alias))
    return bool(rules) and any(_rule_for(rules, name) for name in names)


def _rule_for(rules: Sequence[str], name: str) -> str | None:
    return rule_for_call(rules, SKILL, {"skill": name}, Path())
