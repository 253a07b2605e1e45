"""Our rules as the `permissions` of Claude Code's settings.

There `deny` beats `ask`, which beats `allow`, and under `dontAsk` to ask is to deny. Whatever is
left out here is denied and then put to the supervisor, so doubt costs a second run and no more.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentctl.core.guarded_files import SETTINGS_FILE
from agentctl.core.supervision import Leave
from agentctl.core.tool_names import NEED_LEAVE, READERS, WRITERS
from agentctl.models.claude_code.guarded import SECRETS, is_secret
from agentctl.models.claude_code.reach import Reach
from agentctl.models.claude_code.rules import absolute_scope, literal_path, scopes_of


def permissions(
    reach: Reach, rules: Sequence[str], granted: Sequence[Leave]
) -> dict[str, list[str]]:
    allow, ask = [], []
    for tool in NEED_LEAVE:
        if tool in reach.tools:
            entries = [*_by_rules(reach, tool, rules), *_by_leave(reach, tool, granted)]
            allow += entries
            # Or it would run what it deems harmless, and take leave to edit for leave to write.
            ask += [] if entries else [tool]
    opened = _opened_secrets(rules, granted)
    changeable = {Path(leave.subject) for leave in granted if leave.tool in WRITERS}
    ask += [
        f"Edit(/{literal_path(reach.root / path)})"
        for path in (Path(SETTINGS_FILE), *opened)
        if path not in changeable
    ]
    return {
        "allow": list(dict.fromkeys(allow)),
        "ask": ask,
        "deny": [*_secrets(reach, opened), *_forbidden(reach)],
        "additionalDirectories": list(map(str, reach.extra_dirs)),
    }


def _by_rules(reach: Reach, tool: str, rules: Sequence[str]) -> Iterator[str]:
    allowed, only = scopes_of(tool, rules), reach.tools[tool]
    if None not in allowed:
        scopes = [scope for scope in allowed if scope and (only is None or scope in only)]
    elif only is not None:
        scopes = only
    elif tool in WRITERS:
        scopes = [f"/{literal_path(folder)}/**" for folder in (reach.root, *reach.extra_dirs)]
    else:
        yield tool
        return
    for scope in scopes:
        # Its rules on paths are all written as `Edit`.
        yield (
            f"Edit({absolute_scope(scope, reach.root)})" if tool in WRITERS else f"{tool}({scope})"
        )


def _by_leave(reach: Reach, tool: str, granted: Sequence[Leave]) -> Iterator[str]:
    for leave in granted:
        if leave.tool == tool:
            is_file = tool in WRITERS
            yield f"Edit(/{literal_path(reach.root / leave.subject)})" if is_file else leave.rule


def _opened_secrets(rules: Sequence[str], granted: Sequence[Leave]) -> list[Path]:
    named = [leave.subject for leave in granted if leave.tool in ("Read", *WRITERS)]
    named += [s for s in scopes_of("Read", rules) if s and re.fullmatch(r"[\w.][\w./-]*", s)]
    return [path for path in map(Path, named) if not path.is_absolute() and is_secret(path)]


def _secrets(reach: Reach, opened: Sequence[Path]) -> Iterator[str]:
    """A file that cannot be read cannot be searched or changed either."""
    yield from (f"Read({pattern})" for pattern in SECRETS)
    yield from (f"Read(!/{literal_path(path)})" for path in opened)
    # An exception counts in every added folder too, but has no hold on an absolute pattern.
    for folder in reach.extra_dirs:
        if not reach.root.is_relative_to(folder):
            secrets = (pattern for pattern in SECRETS if not pattern.startswith("!"))
            yield from (f"Read({absolute_scope(pattern, folder)})" for pattern in secrets)


def _forbidden(reach: Reach) -> Iterator[str]:
    for name, tools in (("Read", READERS), ("Edit", WRITERS)):
        yield from (f"{name}({absolute_scope(s, reach.root)})" for s in reach.forbidden(*tools))
    for tool in ("Bash", "WebFetch"):
        yield from (f"{tool}({scope})" for scope in reach.forbidden(tool))
