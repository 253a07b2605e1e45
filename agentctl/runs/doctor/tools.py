"""Tool names that resolve to nothing."""

from collections.abc import Iterator

from agentctl.catalog import tool_lists
from agentctl.catalog.agent_file import AgentFile
from agentctl.catalog.keys import DENIED, TOOLS
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient
from agentctl.runs.doctor.spelling import slip_for

_CLAUDE_TOOLS = frozenset(
    (
        *("Read", "Write", "Edit", "Glob", "Grep", "Bash", "PowerShell", "WebFetch", "WebSearch"),
        *("Agent", "Task", "ListAgents", "SendMessage", "Skill", "Workflow", "AskUserQuestion"),
        *("TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "TodoWrite"),
        *("CronCreate", "CronDelete", "CronList", "ScheduleWakeup", "RemoteTrigger", "Monitor"),
        *("EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "EndConversation"),
        *("ListMcpResourcesTool", "ReadMcpResourceTool", "WaitForMcpServers", "ToolSearch"),
        *("Artifact", "LSP", "NotebookEdit", "PushNotification", "ReportFindings"),
        *("SendUserFile", "ShareOnboardingGuide"),
        # Of earlier releases, and still common in files.
        *("MultiEdit", "LS", "NotebookRead", "BashOutput", "KillShell", "KillBash", "TodoRead"),
        *("SlashCommand", "TeamCreate", "TeamDelete"),
    )
)
_ASK_FIRST = "Correct it yourself: that gives the agent a tool, which --fix never does."


def check_tools(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    yield from _grants(file, agent)
    yield from _denials(file, agent)


def _grants(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    names = list(dict.fromkeys(map(_name, tool_lists.granted(agent.fields.get(TOOLS)))))
    unknown = [name for name in names if not _resolves(name)]
    slips = {name: meant for name in unknown if (meant := _meant(name)) and meant not in names}
    if len(unknown) == len(names):
        # A whole list of `read, web_fetch` is another product's spelling, not a row of slips.
        slips = {name: meant for name, meant in slips.items() if not _is_restyled(name, meant)}
        if len(slips) < len(names):
            shown = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
            message = f"Unknown to agentctl and Claude Code: {shown}."
            hint = (
                "List names such as Read, Grep, Bash or mcp__SERVER, with commas. "
                "`agentctl import FILE` translates another product's."
            )
            yield file.finding("no-usable-tool", message, hint, key=TOOLS)
    for name, meant in slips.items():
        message = f"There is no tool {name!r}. Did you mean {meant!r}?"
        yield file.finding("misspelt-tool", message, _ASK_FIRST, key=TOOLS, word=name, error=True)


def _denials(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    entries = tool_lists.denied(agent.fields.get(DENIED))
    names = list(dict.fromkeys(map(_name, entries)))
    slips = {
        name: meant
        for name in names
        if not _resolves(name) and (meant := _meant(name)) and meant not in names
    }
    mended = [
        entry.replace(_name(entry), slips.get(_name(entry), _name(entry)), 1) for entry in entries
    ]
    for name, meant in slips.items():
        yield file.finding(
            "misspelt-denial",
            f"There is no tool {name!r} to deny. Did you mean {meant!r}?",
            "Correct the name; until then the agent may have that tool.",
            key=DENIED,
            word=name,
            error=True,
            new_fields={DENIED: mended},
        )


def _name(entry: str) -> str:
    return entry.partition("(")[0].strip()


def _resolves(name: str) -> bool:
    return name in _CLAUDE_TOOLS or name == tool_lists.EVERY_TOOL or name.startswith("mcp__")


def _meant(name: str) -> str | None:
    if "/" in name or ":" in name:  # Copilot's `web/fetch`, or a plugin's command
        return None
    meant = slip_for(name, _CLAUDE_TOOLS)
    # Short lower-case words near a tool's name are programs and servers: `glab`, `dash`, `agents`.
    if meant and name.islower() and len(name) < 8 and sorted(name) != sorted(meant.lower()):
        return None
    return meant


def _is_restyled(name: str, meant: str) -> bool:
    return name.replace("_", "").casefold() == meant.casefold()
