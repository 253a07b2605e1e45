"""Parses flow text into a syntax tree. It recovers from errors, so all are reported together."""

import re

import msgspec

from agentctl.core.limits import STEPS_PER_RUN
from agentctl.flow import syntax
from agentctl.flow.declarations import parse_declaration
from agentctl.flow.diagnostics import ParseError, Reporter
from agentctl.flow.layout import LayoutItem, build_tree
from agentctl.flow.scanner import AGENT_NAME, OPERATOR, QUOTED, Scanner
from agentctl.flow.size_limits import check_depth, too_many_steps
from agentctl.flow.source import FlowRegion
from agentctl.flow.syntax import Guard, Node, Text

_GUARD_WORDS = r"\s*(?:if\b|else\s*\)|(?:all|any)\s+(?:success|passed|failed)\s*\))"
_GUARD = re.compile(rf"\((?={_GUARD_WORDS})\s*(if\b)?\s*", re.IGNORECASE)
_CONDITION_TOKEN = re.compile(rf"{QUOTED}|[()]|~>", re.DOTALL)
_OPTIONS = re.compile(rf"[ \t]*\((?!{_GUARD_WORDS})", re.IGNORECASE)
_AGENT = re.compile(rf"\${AGENT_NAME}|{AGENT_NAME}(?::{AGENT_NAME})*+")
_COLON = re.compile(r"[ \t]*:[ \t]*")
_PROMPT = re.compile(r"[ \t]*:\s*(?=[\"'“‘„«])")
_AT = re.compile(r"@[ \t]*")
_INDENT = re.compile(r"[^\S\n]*")
_WRONG_OPERATORS = dict.fromkeys(("=>", "&&", "-->", "==>", "- >"), "->") | {"|": "||", ",": "||"}
_RESERVED_FORMS = {
    "Bash": 'Bash:"command":var',
    "AskUserQuestion": 'AskUserQuestion:"question":var',
    "auto": 'auto:"prompt"',
    "each": "each({items}):item => [ ... ]:results",
    "flow": 'flow("other.flow", KEY="value"):var',
    "route": 'route({var}) => [(if "A")~> a || (if "B")~> b]',
}


def parse(report: Reporter, region: FlowRegion, depth: int = 0) -> syntax.Tree:
    """Parse one file. `depth` is the nesting depth of the step that calls this flow."""
    scan = Scanner(report, region, depth)
    tree = _Parser(scan).parse()
    if region.is_plain and scan.text[scan.at :].partition("\n")[2].strip():
        hint = "Remove it. Frontmatter has to be the first thing in the file."
        report.warning(scan.at, "this line ends the flow; the rest is not read", hint, 3)
    check_depth(tree.body, depth, report)
    return tree


class _GroupState(msgspec.Struct):
    """One group's items so far, and the operator between the last one and the cursor."""

    indent: int
    gap: int
    in_route: bool
    items: list[LayoutItem] = []
    operator: str | None = None
    operator_at: int = 0
    after_error: bool = False
    parallel: syntax.Parallel | None = None

    @property
    def after_step(self) -> bool:
        return bool(self.items) and not isinstance(self.items[-1].node, Guard)


class _Parser:
    def __init__(self, scan: Scanner) -> None:
        self._report = scan.report
        self._scan = scan
        self._tree = syntax.Tree(syntax.Sequence(scan.at, []), [], [], [], set())
        self._steps = 0

    def parse(self) -> syntax.Tree:
        state = _GroupState(indent=0, gap=max(self._scan.at - 1, 0), in_route=False)
        self._tree.body = self._group(self._scan.at, state, bracketed=False)
        return self._tree

    def _group(self, at: int, state: _GroupState, *, bracketed: bool) -> syntax.Sequence:
        scan = self._scan
        while True:
            scan.skip_blank()
            if scan.at_end() or (bracketed and scan.looking_at("]")):
                break
            start = scan.at
            try:
                self._advance(state)
            except ParseError as error:
                scan.recover(error)
                scan.at = max(scan.at, start + 1)
                state.operator, state.after_error = None, True
        if state.operator and not state.after_error:
            message = f"no step follows this {state.operator}"
            self._report.error(state.operator_at, message, "Add a step, or remove it.", 2)
        if bracketed and not scan.accept("]"):
            self._report.error(at, "this [ is never closed", "Add the matching ].")
        elif bracketed and not state.items and not state.after_error:
            self._report.error(at, "this group is empty", "Put a step in it, or remove it.")
        return build_tree(at, state.items, self._report)

    def _advance(self, state: _GroupState) -> None:
        scan = self._scan
        start = scan.at
        if match := scan.match(OPERATOR):
            self._operator(state, match[0], start)
        elif scan.looking_at(("$", "@")) and parse_declaration(scan, self._tree):
            # An arrow after a declaration joins the steps on either side of it.
            scan.skip_blank()
            if (state.operator or not state.after_step) and scan.accept("->"):
                state.operator_at = scan.at - 2
        elif scan.looking_at("(") and (match := scan.match(_GUARD)):
            self._add_guard(state, self._item(state, start), self._guard(match))
        else:
            self._check_join(state)
            item = self._item(state, start)
            self._add_step(state, item, self._step_or_group(state.indent))

    def _operator(self, state: _GroupState, operator: str, at: int) -> None:
        follows_step = state.after_step or state.after_error
        opens_group = operator == "~>" and not state.items
        if state.operator or not (follows_step or opens_group):
            self._report.error(at, f"no step comes before this {operator}", "Remove it.", 2)
        else:
            state.operator, state.operator_at = operator, at

    def _check_join(self, state: _GroupState) -> None:
        scan = self._scan
        if state.after_error:
            return
        if state.operator == "~>":
            hint = "Use -> to run one step after another, or add (if ...) after ~>."
            self._report.error(state.operator_at, "~> needs a guard", hint, 2)
        if state.operator or not state.after_step:
            return
        for wrong, right in _WRONG_OPERATORS.items():
            if scan.accept(wrong):
                message = f"{wrong} does not join steps"
                self._report.error(scan.at - len(wrong), message, f"Write {right}.", len(wrong))
                scan.skip_blank()
                return
        if scan.text[scan.at - 1] == '"':
            if scan.looking_at("("):
                hint = 'Options go before the prompt: agent(model=haiku):"prompt".'
                raise scan.unexpected("an operator or (if ...)", hint)
            raise scan.unexpected("an operator after the string", 'Inside a string, write \\".')
        if not scan.looking_at(("$", "@", "[")) and not _AGENT.match(scan.text, scan.at):
            raise scan.unexpected("-> or ||")
        message = "there is no operator between this step and the one before it"
        hint = "Join them with -> (one after the other) or || (both at once)."
        self._report.error(scan.at, message, hint)

    def _item(self, state: _GroupState, at: int) -> LayoutItem:
        """The layout of the item that starts at `at`. Its node is set once it is parsed."""
        text = self._scan.text
        newline = text.rfind("\n", state.gap, at)
        starts_line = newline >= 0 or (state.gap == 0 and not state.items)
        if starts_line and (indent := _INDENT.match(text, newline + 1)):
            state.indent = len(indent[0].expandtabs(4))
        return LayoutItem(self._tree.body, starts_line, state.indent)

    def _add_step(self, state: _GroupState, item: LayoutItem, node: Node) -> None:
        last = state.items[-1].node if state.items else None
        if state.operator != "||" or last is None or isinstance(last, Guard):
            item.node = node
            state.items.append(item)
        elif last is state.parallel:
            state.parallel.lanes.append(node)
        else:
            state.items[-1].node = state.parallel = syntax.Parallel(last.at, [last, node])
        state.operator, state.after_error, state.gap = None, False, self._scan.at

    def _add_guard(self, state: _GroupState, item: LayoutItem, guard: Guard) -> None:
        scan = self._scan
        end = scan.at
        scan.skip_blank()
        arrow_follows = scan.accept("~>")
        if not arrow_follows:
            scan.at = end
        if not arrow_follows and state.operator != "~>":
            if guard.var and guard.condition:
                self._add_step(state, item, syntax.Test(guard.at, guard.condition, guard.var))
                return
            hint = f"Write {scan.text[guard.at : end]}~> step."
            self._report.error(end - 1, "a guard needs ~> after it", hint)
            scan.skip_blank()
            scan.accept("->")
        if state.operator == "||" and not state.in_route:
            self._add_guarded_lane(state, item, guard)
            return
        # Only a guard that starts a line, or the first of a line's many, can line up with another.
        line_start = scan.text.rfind("\n", max(guard.at - 1000, 0), guard.at) + 1
        item.column = len(scan.text[max(line_start, guard.at - 1000) : guard.at].expandtabs(4))
        item.node, item.joined = guard, state.operator in ("~>", "||")
        state.items.append(item)
        state.operator, state.after_error, state.gap = None, False, end

    def _add_guarded_lane(self, state: _GroupState, item: LayoutItem, guard: Guard) -> None:
        """`(if a)~> x || (if b)~> y`: each guard covers its own lane."""
        self._scan.skip_blank()
        lane = self._guarded(guard, self._step_or_group(state.indent))
        if len(state.items) > 1 and state.items[-1].node is not state.parallel:
            first, step = state.items[-2], state.items[-1]
            on_one_line = not step.starts_line
            if on_one_line and isinstance(first.node, Guard) and not isinstance(step.node, Guard):
                first.node = self._guarded(first.node, step.node)
                state.items.pop()
        self._add_step(state, item, lane)

    def _guarded(self, guard: Guard, node: Node) -> Node:
        items = [LayoutItem(part, starts_line=False, indent=0) for part in (guard, node)]
        return build_tree(guard.at, items, self._report)

    def _guard(self, opening: re.Match[str]) -> Guard:
        scan = self._scan
        scan.count_part()
        depth = 1
        for token in _CONDITION_TOKEN.finditer(scan.text, scan.at, scan.end):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if depth == 0:
                words = Text(scan.at, scan.text[scan.at : token.start()].rstrip())
                scan.at = token.end()
                if not words.raw:
                    hint = "Say what it tests."
                    raise ParseError(opening.start(), "this guard has no condition", hint)
                is_else = not opening[1] and words.raw.lower() == "else"
                return Guard(opening.start(), None if is_else else words, self._var())
            if token[0] == "~>":
                break
        raise ParseError(opening.start(), "this ( is never closed", "End the condition with ).")

    def _step_or_group(self, indent: int) -> Node:
        scan = self._scan
        at = scan.at
        if scan.looking_at("["):
            group = self._bracketed(indent)
            group.var = self._var()
            return group
        self._steps += 1
        if self._steps > STEPS_PER_RUN:
            raise too_many_steps(self._report, at)
        if name := scan.match(_AGENT):
            if name[0].partition(":")[0] in _RESERVED_FORMS:
                return self._reserved(at, name[0], indent)
            if name[0] == "worktree":
                return self._worktree_or_step(at, indent)
            return self._step(at, name[0])
        if scan.match(_AT):
            step = self._step(at, scan.name("the checkpoint's name"))
            return syntax.Checkpoint(at, step.agent, step.prompt, step.var, step.options)
        if scan.looking_at("]"):
            raise ParseError(at, "this ] closes nothing", "Remove it, or add the matching [.")
        raise scan.unexpected("a step", 'A step looks like agent:"prompt":var.')

    def _bracketed(self, indent: int, *, in_route: bool = False) -> syntax.Sequence:
        scan = self._scan
        scan.expect("[", "to open the group")
        scan.enter()
        group = self._group(scan.at - 1, _GroupState(indent, scan.at, in_route), bracketed=True)
        scan.leave()
        return group

    def _worktree_or_step(self, at: int, indent: int) -> Node:
        """`worktree` opens a group only before a `[`, so that an agent can have that name."""
        scan = self._scan
        after_name = scan.at
        options = scan.options() if scan.match(_OPTIONS) else []
        scan.skip_blank()
        if scan.looking_at("["):
            return syntax.Worktree(at, options, self._bracketed(indent), self._var())
        scan.at = after_name
        return self._step(at, "worktree")

    def _step(self, at: int, name: str) -> syntax.Step:
        scan = self._scan
        options = scan.options() if scan.match(_OPTIONS) else []
        prompt = scan.string("a prompt in double quotes") if scan.match(_PROMPT) else None
        return syntax.Step(at, name, prompt, self._var(), options)

    def _var(self) -> str | None:
        return self._scan.name("a variable's name") if self._scan.match(_COLON) else None

    def _reserved(self, at: int, word: str, indent: int) -> Node:
        if word in ("each", "route", "flow"):
            arguments = self._scan.options() if self._scan.match(_OPTIONS) else []
            first = arguments[0].value if arguments and not arguments[0].name else None
            if isinstance(first, Text) and word == "flow":
                return syntax.SubFlow(at, first, arguments[1:], self._var())
            if isinstance(first, Text) and word == "each" and all(a.name for a in arguments[1:]):
                return self._each(at, first, arguments[1:], indent)
            if isinstance(first, Text) and len(arguments) == 1:
                return self._route(at, first, indent)
        elif word in _RESERVED_FORMS and (step := self._step(at, word)).prompt:
            if word == "AskUserQuestion":
                return syntax.Checkpoint(at, word, step.prompt, step.var, step.options)
            return step
        word = word.partition(":")[0]
        raise ParseError(at, f"`{word}` is reserved", f"Write {_RESERVED_FORMS[word]}.", len(word))

    def _each(self, at: int, items: Text, options: list[syntax.Field], indent: int) -> Node:
        item = self._var()
        if item is None:
            raise self._scan.unexpected("a name for the element", _RESERVED_FORMS["each"])
        self._scan.expect("=>", "after the element's name")
        return syntax.Each(at, items, item, self._bracketed(indent), self._var(), options)

    def _route(self, at: int, subject: Text, indent: int) -> Node:
        self._scan.expect("=>", "after route(...)")
        match self._bracketed(indent, in_route=True).items:
            case [syntax.Choice(branches=branches, route=None)]:
                return syntax.Choice(at, branches, subject, self._var())
        hint = f"Write {_RESERVED_FORMS['route']}."
        raise ParseError(at, "each arm of a route starts with a guard", hint, len("route"))
