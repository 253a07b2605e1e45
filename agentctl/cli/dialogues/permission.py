"""Asks whether an agent may use a tool, showing all that it would do."""

from collections.abc import Callable

from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.cli.views import diffs
from agentctl.core.events import Reply
from agentctl.runs.person import ALWAYS, ONCE, Permission


def ask_permission(request: Permission, hide: Callable[[str], str]) -> Reply | None:
    def shown(text: str) -> str:
        return output.visible(hide(text))

    leave = request.leave
    output.say(f"\n{request.label} wants to use {leave.tool}: {shown(leave.subject)}", "bold")
    is_diff = leave.preview.startswith("--- ")
    for line in shown(leave.preview).splitlines():
        output.say(f"  {line}", diffs.STYLES.get(line[:1], "") if is_diff else "")
    if leave.caution:
        output.warn(leave.caution)
    is_literal = leave.tool == "Bash" and not leave.rule.endswith(" *)")
    rule = "this very command" if is_literal else shown(leave.rule)
    output.say(f"Always grants {rule} for the rest of this run.", "dim")
    way = terminal.choose("[O]nce, [A]lways, [N]o, [Q]uit:", (ONCE, ALWAYS, "no", "quit", "yes"))
    if way == "quit":
        return None
    return Reply("reject") if way == "no" else Reply("approve", ALWAYS if way == ALWAYS else ONCE)
