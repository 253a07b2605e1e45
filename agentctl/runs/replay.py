"""Answers a run's requests from its journal on a resume, or from another run's under `--reuse`."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from agentctl.calls.call import callee_of
from agentctl.calls.progress import ProgressTracker, StepProgress
from agentctl.core import events
from agentctl.core.events import Answered, Asked, Callee, Event, Reply, StepFinished, StepStarted
from agentctl.core.model import Message
from agentctl.core.subagents import AGENT_TOOL, is_child, root_key
from agentctl.core.tool_names import READ_TOOLS, TOOL_ALIASES
from agentctl.flow.host import AgentCall, CommandCall, JudgeRequest
from agentctl.project.secrets import Secrets
from agentctl.runs.conversations import Conversations
from agentctl.runs.questions import InputRequest
from agentctl.runs.worktree_replay import WorktreeReplay
from agentctl.system.secrets import any_of

AnyStepRequest = AgentCall | CommandCall | JudgeRequest
_MAX_PATH_LENGTH = 4096
_TOOLS_WITHOUT_EFFECT = (
    *READ_TOOLS,
    AGENT_TOOL,
    "WebFetch",
    "WebSearch",
    "AskUserQuestion",
    "TodoWrite",
)


def request_text(request: AnyStepRequest) -> str:
    return request.script if isinstance(request, CommandCall) else request.prompt


class ReplayState:
    """The stored results and answers of a run, by step key."""

    def __init__(self, history: Iterable[Event], secrets: Secrets, scratch: Path) -> None:
        self._secrets = secrets
        self._scratch = scratch
        self.earlier_scratch_dirs: list[str] = []
        """Where `RUN_DIR` was before the workspace moved."""
        self.finished: dict[str, StepFinished] = {}
        self._answers: dict[str, Answered] = {}
        self._chosen_agents: dict[str, events.AgentChosen] = {}
        self._recorded: dict[tuple[type, str], Event] = {}
        self.waiting: dict[str, Asked] = {}
        self.undone: set[bytes] = set()
        self.in_flight: dict[str, StepStarted] = {}
        self.progress = ProgressTracker()
        self.conversations = Conversations()
        self._last_built: dict[tuple[str, bool], list[Message]] = {}
        """The latest result of `conversation` for each session, which its next step extends."""
        self.worktrees = WorktreeReplay(secrets)
        for event in history:
            self._apply(event)
            self.worktrees.apply(event)
            self.track(event)

    def track(self, event: Event) -> None:
        """Follow an event, stored or new, that a later attempt or step may go on from."""
        self.progress(event)
        self.conversations(event)

    def _apply(self, event: Event) -> None:
        match event:
            case events.AgentChosen():
                self._chosen_agents[event.key] = event
            case StepStarted():
                self.in_flight[event.key] = event
            case StepFinished():
                if started := self.in_flight.pop(event.key, None):
                    self._find_earlier_scratch_dir(started, event)
                self.finished[event.key] = event
                self._recorded.pop((events.StepRevised, event.key), None)
            case events.RunStarted():
                # A rule may have allowed these since, which leaves no answer in the journal.
                self.waiting = {k: a for k, a in self.waiting.items() if a.kind != "permission"}
            case Asked() if event.kind != "budget":
                self.waiting[event.key] = event
            case Answered():
                self.waiting.pop(event.key, None)
                self._answers[event.key] = event
            case events.Decided() | events.EachStarted() | events.StepRevised():
                self._recorded[type(event), event.key] = _comparable(event)
            case events.Undone():
                paths = set(event.paths)
                self.undone = self.undone - paths if event.redo else self.undone | paths
            case events.RunEnded():
                for key in event.redo:
                    self.finished.pop(key, None)
                    self._answers.pop(key, None)

    def digest(self, request: AnyStepRequest | InputRequest) -> str:
        """A hash of a request. A new secret value or a moved workspace does not change it."""
        match request:
            case AgentCall():
                text = self._call_text(callee_of(request.agent), request.prompt, request)
            case CommandCall():
                text = request.shown
            case JudgeRequest():
                text = request.prompt
            case _:
                text = request.question
        return self.digest_text(text)

    def _call_text(self, agent: Callee, prompt: str, call: AgentCall | StepStarted) -> str:
        """What the digest of an agent's call covers."""
        text = f"{agent.version}\n{prompt}" + "".join(f"\n{f.data}" for f in call.attachments)
        if call.session:
            return f"session {self.conversations.fingerprint(call.after)}\n{text}"
        return text

    def digest_text(self, text: str) -> str:
        text = self._secrets.hide(self._replace_scratch_dirs(text, self._scratch.name))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def relocate(self, text: str, quote: Callable[[str], str]) -> str:
        """The text with `RUN_DIR` as it is now, for results from before the workspace moved."""
        if not self.earlier_scratch_dirs:
            return text
        now = quote(str(self._scratch))
        return any_of([now, *map(quote, self.earlier_scratch_dirs)]).sub(lambda _: now, text)

    def _replace_scratch_dirs(self, text: str, new: str) -> str:
        if not self.earlier_scratch_dirs:
            return text.replace(str(self._scratch), new)
        return any_of([str(self._scratch), *self.earlier_scratch_dirs]).sub(lambda _: new, text)

    def _find_earlier_scratch_dir(self, started: StepStarted, finished: StepFinished) -> None:
        """Only the end of an old `RUN_DIR` is known. Its start is the one that fits the digest."""
        name = self._scratch.name
        ending = f"/{self._scratch.parent.name}/{name}"
        text = self._replace_scratch_dirs(started.prompt, name)
        before, found, _ = text.partition(ending)
        line = before.rpartition("\n")[2][-_MAX_PATH_LENGTH:] if found else ""
        if found and finished.agent:
            text = self._call_text(finished.agent, text, started)
        for folder in (line[n:] + ending for n, character in enumerate(line) if character == "/"):
            if self.digest_text(text.replace(folder, name)) == finished.digest:
                self.earlier_scratch_dirs.append(folder)
                return

    def result(self, request: AnyStepRequest) -> StepFinished | None:
        """The stored result. A failure counts only if a guard acted on it; others are retried."""
        stored = self.finished.get(request.key)
        if stored is None or stored.digest != self.digest(request):
            return None
        guarded = not isinstance(request, JudgeRequest) and request.guarded
        if stored.outcome.status == "failed" and not (guarded and stored.final):
            return None
        return self._secrets.reveal_in(stored)

    def progress_to_continue(self, key: str, digest: str, delegated: bool) -> StepProgress:
        """What a new attempt at a step starts from, with its secrets revealed."""
        progress = self.progress.get(key)
        if not progress.can_continue(digest, delegated):
            return StepProgress(unbilled=list(progress.unbilled))
        return self._revealed(progress)

    def _revealed(self, progress: StepProgress) -> StepProgress:
        reveal = self._secrets.reveal_in
        return replace(
            progress,
            turns=[reveal(turn) for turn in progress.turns],
            results=[reveal(result) for result in progress.results],
            hooks=[reveal(answer) for answer in progress.hooks],
            intent=progress.intent and reveal(progress.intent),
            unbilled=list(progress.unbilled),
            child=progress.child and self._revealed(progress.child),
            chosen=progress.chosen and reveal(progress.chosen),
            finished=progress.finished and reveal(progress.finished),
        )

    def conversation(self, key: str, *, with_secrets: bool) -> list[Message]:
        """The conversation that ends with a step, with `RUN_DIR` in its texts as it is now."""
        if not key:
            return []
        reveal = self._secrets.reveal_in if with_secrets else lambda event: event
        added: list[list[Message]] = []
        messages: list[Message] = []
        for step in self.conversations.steps_back_from(key):
            if messages := self._last_built.pop((step, with_secrets), []):
                break
            added.append(self.conversations.added_by(step, reveal))
        messages = messages + [
            replace(message, text=self.relocate(message.text, str))
            for own in reversed(added)
            for message in own
        ]
        if messages:
            self._last_built[key, with_secrets] = messages
        return messages

    def chosen_agent(self, key: str) -> events.AgentChosen | None:
        stored = self._chosen_agents.get(key)
        return stored and self._secrets.reveal_in(stored)

    def reply(self, request: InputRequest) -> Reply | None:
        stored = self._answers.get(request.key)
        matches = stored and stored.digest == self.digest(request)
        return self._secrets.reveal_in(stored).reply if stored and matches else None

    def is_waiting_for(self, asked: Asked) -> bool:
        """Whether this is the question that was left waiting. A diff may have changed since."""
        waiting = self.waiting.get(asked.key)
        return waiting is not None and self.digest_text(waiting.question) == self.digest_text(
            asked.question
        )

    def has_recorded(self, event: events.InterpreterEvent) -> bool:
        return self._recorded.get((type(event), event.key)) == _comparable(
            self._secrets.hide_in(event)
        )


def _comparable(event: Event) -> Event:
    return replace(event, time=0.0, secrets_at=None)


class ResultCache:
    """An earlier run's answers, for `--reuse`. Each is used once, so that loops advance.

    A step whose tools had an effect is not kept: its answer would claim work that was not done.
    Nor is one whose child had an effect, or was an agent that `is_unchanged` denies.
    """

    def __init__(
        self,
        run: str,
        history: Iterable[Event],
        secrets: Secrets,
        is_unchanged: Callable[[Callee], bool] = lambda agent: True,
    ) -> None:
        self._run = run
        self._secrets = secrets
        passed: dict[str, StepFinished] = {}
        to_repeat: set[str] = set()
        children: dict[str, list[Callee]] = defaultdict(list)
        self._conversations = Conversations()
        for event in history:
            self._conversations(event)
            if isinstance(event, events.ToolIntended | events.ToolCalled) and _has_effect(event):
                to_repeat.add(root_key(event.key))
            elif isinstance(event, StepFinished) and event.agent and is_child(event.key):
                children[root_key(event.key)].append(event.agent)
            elif (
                isinstance(event, StepFinished) and event.model and event.outcome.status == "passed"
            ):
                passed[event.key] = event
            elif isinstance(event, events.RunEnded):
                for key in event.redo:
                    passed.pop(key, None)
        self._answers: dict[tuple[str, str | None], deque[StepFinished]] = defaultdict(deque)
        for key, event in passed.items():
            event.children = tuple(dict.fromkeys(children.get(key, event.children)))
            if key not in to_repeat and all(map(is_unchanged, event.children)):
                self._answers[event.digest, event.model].append(event)

    def __bool__(self) -> bool:
        return bool(self._answers)

    def take(self, key: str, digest: str, model: str) -> StepFinished | None:
        answers = self._answers.get((digest, model))
        if not answers:
            return None
        answer = next((answer for answer in answers if answer.key == key), answers[0])
        answers.remove(answer)
        reveal = self._secrets.reveal_in
        return replace(
            reveal(answer),
            usage=None,
            seconds=0.0,
            reused_from=self._run,
            messages=self._conversations.added_by(answer.key, reveal),
        )


def _has_effect(event: events.ToolIntended | events.ToolCalled) -> bool:
    if isinstance(event, events.ToolIntended):
        return True
    # A back end with tools of its own announces no intent, and a failed command may have run.
    is_harmless = TOOL_ALIASES.get(event.tool, event.tool) in _TOOLS_WITHOUT_EFFECT
    return not is_harmless and (event.ok or event.delegated)
