"""Run by Claude Code before a command: allows it if it is in the file that the argument names.

A rule cannot do that for every command, since it has no way to say a literal `*`.
"""

import json
import sys
from pathlib import Path

if __name__ == "__main__":
    command = json.load(sys.stdin.buffer)["tool_input"].get("command")
    if command in json.loads(Path(sys.argv[1]).read_bytes()):
        decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        print(json.dumps({"hookSpecificOutput": decision}))
