"""A person at the terminal during a run: checkpoints, unclear judgements and failed steps."""

import asyncio
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import TypeVar

from agentctl.cli import output
from agentctl.cli.dialogues import terminal
from agentctl.cli.dialogues.permission import ask_permission
from agentctl.core.errors import AgentctlError
from agentctl.core.events import Outcome, Reply
from agentctl.flow import plan
from agentctl.flow.host import Command, Confirmation, StepRequest, Stop
from agentctl.flow.outline import jump_targets, title
from agentctl.flow.results import Result
from agentctl.runs.person import Inquiry, Permission, Query, Recovery, pick_option
from agentctl.runs.secrets import Secrets

T = TypeVar("T")

_MENU = "[C]ontinue, [R]eject, [V]iew, [E]dit variable, re[P]eat, [J]ump, [Q]uit:"
_KEYS = {
    **{word[0]: word for word in ("continue", "reject", "view", "edit", "jump", "quit")},
    "p": "repeat",
    "y": "continue",
    "yes": "continue",
    "n": "reject",
    "no": "reject",
}
_MENU_WORDS = ("no", "n", "reject", "r", "quit", "q")
_SUMMARISED = 8
_LAST_LINES = 10


class TerminalPerson:
    def __init__(
        self,
        flow: plan.Plan,
        secrets: Secrets,
        set_aside: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self._plan = flow
        self._secrets = secrets
        self._set_aside = set_aside

    async def ask(self, request: Inquiry) -> Reply | None:
        return await self._converse(lambda: self._dialogue(request), None)

    async def recover(self, request: StepRequest, text: str, outcome: Outcome) -> Recovery:
        return await self._converse(lambda: _recover(request, text, outcome), Recovery("quit"))

    async def _converse(self, dialogue: Callable[[], T], at_end_of_input: T) -> T:
        """Other lanes go on meanwhile. The thread is a daemon, so Ctrl-C need not wait for it."""
        answer: Future[T] = Future()
        answer.set_running_or_notify_cancel()

        def work() -> None:
            try:
                answer.set_result(dialogue())
            except EOFError:
                answer.set_result(at_end_of_input)
            except Exception as error:
                answer.set_exception(error)

        with self._set_aside():
            threading.Thread(target=work, daemon=True).start()
            return await asyncio.wrap_future(answer)

    def _dialogue(self, request: Inquiry) -> Reply | None:
        match request:
            case Stop():
                return self._checkpoint(request)
            case Confirmation():
                return self._confirm(request)
            case Permission():
                return ask_permission(request, self._secrets.hide)
            case Query():
                self._say(f"\n{request.label} asks:", "bold")
                self._say(request.question)
                typed = terminal.ask("Your answer (or Enter to decline):")
                return Reply("approve", typed) if typed else Reply("reject")

    def _say(self, text: str, style: str = "") -> None:
        output.say(self._secrets.hide(text), style)

    def _confirm(self, request: Confirmation) -> Reply | None:
        self._say(f"\n{request.evidence[-2000:]}", "dim")
        self._say(request.question, "bold")
        ways = "Its number" if request.options[0].isdigit() else "[Y]es, [N]o"
        while True:
            answer = terminal.ask(f"{ways}, or [Q]uit:")
            if answer.lower() in ("q", "quit"):
                return None
            if option := pick_option(request.options, answer):
                return Reply("approve", option)

    def _checkpoint(self, stop: Stop) -> Reply | None:
        self._say(f"\nCheckpoint @{stop.node.name}", "bold")
        width = output.console(stderr=True).width
        for result in stop.recent[-_SUMMARISED:]:
            mark = "✗" if result.failed else "✓"
            summary = self._secrets.hide(f"{mark} {_name(result)}: {result.text[:5000]}")
            output.say(f"  {output.one_line(summary, width - 3, mark='…')}", "dim")
        if stop.question:
            self._say(stop.question.strip())
        text = terminal.ask("Your answer (or Enter for the menu):") if stop.node.var else ""
        # Words are no approval where they could be a refusal: the menu then asks for the decision.
        if text and not stop.node.tested and text.lower() not in _MENU_WORDS:
            return Reply("approve", text)
        if text:
            output.say("Continue keeps that answer and goes on.", "dim")
        while True:
            typed = terminal.ask(_MENU).lower()
            word = _KEYS.get(typed, typed)
            if word in ("continue", "reject"):
                return Reply("approve" if word == "continue" else "reject", text or None)
            if word == "quit":
                return None
            try:
                if reply := self._act(word, stop):
                    return reply
            except AgentctlError as error:
                output.error(error)

    def _act(self, word: str, stop: Stop) -> Reply | None:
        """None goes back to the menu."""
        if word == "view":
            for result in stop.recent:
                self._say(f"\n{_name(result)}", "bold")
                self._say(result.text or result.outcome.error or "")
        elif word == "edit":
            if name := _pick("variable", dict.fromkeys(stop.variables, "")):
                shown = self._secrets.hide(stop.variables[name].text)
                text = terminal.edit(
                    f"{shown}\n", f"{name}.txt", lambda text: text.removesuffix("\n")
                )
                return Reply("edit", self._secrets.reveal(text), variable=name)
        elif word in ("repeat", "jump"):
            body = self._plan.subflows.get(stop.file, self._plan.body)
            nodes = (
                jump_targets(body, stop.node.id)
                if word == "jump"
                else _repeatable(body, stop.recent)
            )
            if step := _pick("step", {str(node.id): title(node) for node in nodes}):
                return Reply("jump" if word == "jump" else "repeat", step=int(step))
        return None


def _repeatable(body: plan.Sequence, recent: Sequence[Result]) -> list[plan.Node]:
    ran = {result.step for result in recent}
    steps = (node for node in plan.walk(body) if isinstance(node, plan.CallAgent | plan.RunCommand))
    return [step for step in steps if step.id in ran]


def _pick(what: str, options: Mapping[str, str]) -> str | None:
    if not options:
        output.say(f"There is no such {what} here.")
        return None
    for name, about in options.items():
        output.say(f"  {name}  {about}".rstrip())
    while (answer := terminal.ask(f"Which {what} (Enter to go back)?")) and answer not in options:
        output.say("Type one from the list.")
    return answer or None


def _name(result: Result) -> str:
    return (
        f"{result.label} → {result.var}" if result.var not in (None, result.label) else result.label
    )


def _recover(request: StepRequest, text: str, outcome: Outcome) -> Recovery:
    output.say(f"\nStep {request.key} ({request.label}) failed: {outcome.error}", "red")
    for line in outcome.output.splitlines()[-_LAST_LINES:]:
        output.say(f"  {line[:500]}", "dim")
    what = "command" if isinstance(request, Command) else "prompt"
    while True:
        question = f"[R]etry, [E]dit the {what}, [S]kip, [Q]uit:"
        match terminal.choose(question, ("retry", "edit", "skip", "quit")):
            case "retry":
                return Recovery("retry")
            case "skip":
                return Recovery("skip")
            case "quit":
                return Recovery("quit")
        try:
            return Recovery("retry", terminal.edit(f"{text}\n", f"{what}.txt", str.strip))
        except AgentctlError as error:
            output.error(error)
