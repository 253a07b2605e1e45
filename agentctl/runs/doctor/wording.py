"""Names and prompts that say too little."""

import re
from collections.abc import Iterator

from agentctl.catalog.agent_file import AgentFile
from agentctl.core.text import counted
from agentctl.runs.doctor.findings import Finding
from agentctl.runs.doctor.library import Patient

_EMPTY_WORDS = frozenset(
    (
        *("agent", "agents", "subagent", "sub", "ai", "assistant", "bot", "helper", "help"),
        *("do", "doer", "it", "stuff", "thing", "things", "misc", "util", "utils", "utility"),
        *("my", "the", "a", "new", "old", "copy", "final", "v", "x", "custom", "generic"),
        *("test", "temp", "tmp", "foo", "bar", "baz", "untitled", "tool", "task", "worker"),
    )
)
# In bytes, not words, so that a prompt in Chinese or Japanese is measured fairly.
_THIN_BYTES = 80


def is_vague(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return _EMPTY_WORDS.issuperset(re.findall(r"[^\W\d_]+", spaced))


def check_wording(file: Patient, agent: AgentFile) -> Iterator[Finding]:
    if is_vague(agent.name):
        how = "`agentctl rename OLD NEW`" if file.kind == "permanent" else "its `name` key"
        hint = f"Name it for its subject and job, like sql-reviewer, with {how}."
        yield file.finding("vague-name", f"{agent.name!r} could be any agent.", hint, key="name")
    message = None
    if agent.prompt.casefold() == agent.description.casefold():
        message = "The prompt only repeats the description."
    elif len(agent.prompt.encode()) < _THIN_BYTES:
        message = f"The prompt has only {counted(len(agent.prompt), 'character')}."
    if message:
        hint = "Say what the agent does, how it works and what it hands back."
        yield file.finding("thin-prompt", message, hint, at=file.prompt_offset)
