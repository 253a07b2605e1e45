"""The tools that an agent's definition or a rule can name."""

TOOL_NAMES = ("Read", "Glob", "Grep", "Write", "Edit", "Bash", "WebFetch", "AskUserQuestion")
CLAUDE_CODE_ONLY = ("WebSearch",)
