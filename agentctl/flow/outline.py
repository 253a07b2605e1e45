"""Lays out a Plan as the rows of a tree, for `graph`, `--dry-run` and the live view."""

import re
from collections.abc import Iterator

import msgspec

from agentctl.flow import plan

_PASS_OR_ELEMENT = re.compile(r"\d+(?:#\d+)?\.\d+/|#\d+|\+.*")


class OutlineRow(msgspec.Struct, frozen=True):
    guide: str
    """The tree's lines to the left of the title."""
    title: str
    node: plan.Node
    place: str
    """The node's `static_key`."""
    branch: int | None = None
    """Which of a choice's branches this row heads."""


def static_key(key: str) -> str:
    """A step's key without its loop pass, `each` element and suffixes such as `+repair`."""
    return _PASS_OR_ELEMENT.sub("", key)


def outline(flow: plan.Plan) -> list[OutlineRow]:
    return list(_draw(flow, _entries(*flow.body.items), "", "", top=True))


def node_title(node: plan.Node) -> str:
    match node:
        case plan.CallAgent():
            name = node.label
        case plan.RunCommand():
            name = "Bash"
        case plan.Checkpoint():
            name = f"@{node.name}"
        case plan.Jump():
            name = f"back to @{node.name}"
        case plan.Exit():
            name = f"exit with code {node.code}"
        case plan.Test():
            name = f"test {node.guard.words}"
        case plan.Each():
            name = f"each {node.item} of {plan.format_template(node.items)}"
            name += ", continuing on errors" if node.skips_failed else ""
        case plan.Worktree():
            name = "worktree" if node.merge else "worktree, not merged"
        case plan.SubFlow():
            name = f"flow {node.file}"
        case plan.Choice():
            name = f"route {plan.format_template(node.route or [])}"
        case _:
            name = "at once" if isinstance(node, plan.Parallel) else "in order"
    return f"{name} → {node.var}" if node.var else name


def branch_title(branch: plan.Branch) -> str:
    words = " and ".join(guard.words for guard in branch.guards)
    return words if words == "else" else f"if {words}"


def jump_targets(body: plan.Sequence, checkpoint: int) -> list[plan.Node]:
    """The steps and groups that share a checkpoint's lane."""
    lane: plan.Node = body
    node: plan.Node | None = body
    while node is not None:
        inner = next((c for c in plan.children(node) if c.id <= checkpoint <= c.last), None)
        if inner and isinstance(node, plan.Parallel | plan.Each | plan.Worktree):
            lane = inner
        node = inner
    return [target for target in _in_lane(lane) if target.id != checkpoint]


def _in_lane(node: plan.Node) -> Iterator[plan.Node]:
    if isinstance(node, plan.Sequence | plan.Choice):
        for child in plan.children(node):
            yield from _in_lane(child)
    elif not isinstance(node, plan.Jump | plan.Test):
        yield node


_Entry = tuple[plan.Node, int | None]


def _draw(
    flow: plan.Plan, entries: list[_Entry], guide: str, prefix: str, top: bool = False
) -> Iterator[OutlineRow]:
    for index, (node, branch) in enumerate(entries, 1):
        connector, continuation = ("└─ ", "   ") if index == len(entries) else ("├─ ", "│  ")
        connector, continuation = ("", "") if top else (connector, continuation)
        place, below = f"{prefix}{node.id}", guide + continuation
        if isinstance(node, plan.Choice) and branch is not None:
            arm = node.branches[branch]
            yield OutlineRow(guide + connector, branch_title(arm), node, place, branch)
            yield from _draw(flow, _entries(*arm.body.items), below, prefix)
            continue
        yield OutlineRow(guide + connector, node_title(node), node, place)
        if isinstance(node, plan.Choice):
            yield from _draw(flow, [(node, n) for n in range(len(node.branches))], below, prefix)
        elif isinstance(node, plan.SubFlow) and node.file in flow.subflows:
            inner = flow.subflows[node.file].items
            yield from _draw(flow, _entries(*inner), below, f"{place}/")
        elif isinstance(node, plan.Parallel):
            yield from _draw(flow, [_lane(lane) for lane in node.lanes], below, prefix)
        else:
            has_body = isinstance(node, plan.Each | plan.Worktree)
            inner = plan.children(plan.children(node)[0] if has_body else node)
            yield from _draw(flow, _entries(*inner), below, prefix)


def _entries(*nodes: plan.Node) -> list[_Entry]:
    """The rows for the nodes of a sequence. A plain group is flattened."""
    entries: list[_Entry] = []
    for node in nodes:
        match node:
            case plan.Sequence(items=items, var=None) if not (node.guarded and len(items) > 1):
                entries += _entries(*items)
            case plan.Choice(route=None):
                entries += [(node, branch) for branch in range(len(node.branches))]
            case _:
                entries.append((node, None))
    return entries


def _lane(node: plan.Node) -> _Entry:
    entries = _entries(node)
    return entries[0] if len(entries) == 1 else (node, None)
