"""The tools that an agent's definition or a rule can name."""

TOOL_NAMES = ("Read", "Glob", "Grep", "Write", "Edit", "Bash", "WebFetch", "AskUserQuestion")
CLAUDE_CODE_ONLY = ("WebSearch",)
ALIASES = {"LS": "Glob", "MultiEdit": "Edit"}

READERS = ("Read", "Glob", "Grep")
WRITERS = ("Write", "Edit")
NEED_LEAVE = (*WRITERS, "Bash", "WebFetch", "WebSearch")
"""Each use of these asks for leave, which the rules or a person give."""
