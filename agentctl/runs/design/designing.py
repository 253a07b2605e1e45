"""Asks a designer for a flow, and hands it back with its faults until it is clean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agentctl.catalog.catalog import PACKAGED_DIR
from agentctl.catalog.files import read_text
from agentctl.core.agent import AgentSpec
from agentctl.core.errors import AgentctlError
from agentctl.core.text import counted
from agentctl.flow.forms import FlowText
from agentctl.runs.design.answers import MOST_QUESTIONS, Answer, read_answer
from agentctl.runs.design.consultant import Consultant, call_failed
from agentctl.runs.design.existing import listing
from agentctl.runs.design.inlining import with_definitions
from agentctl.runs.design.review import Review, review_flow, review_pattern

FLOW_DESIGNER = "workflow-socratic-designer"
PATTERN_DESIGNER = "workflow-syntax-designer"
ATTEMPTS = 4
BETTER_MODEL = (
    "Choose a stronger model with --model: sonnet (needs ANTHROPIC_API_KEY, OPENAI_API_KEY or "
    "GOOGLE_API_KEY), ollama:NAME or claude-code. `agentctl models` shows what is at hand."
)

_DEMO_ATTEMPTS = 2
_DEMO_TOKENS = 300
_LANGUAGE = "## The language"

_ASK = (
    "If answers would change the design, reply with nothing but a numbered list of at most "
    f"{MOST_QUESTIONS} short questions, one a line; the user will answer them. If the goal is "
    "clear as it stands, give the whole flow in one `flow` code block instead."
)
_WRITE = "Ask nothing; assume what is cautious. Give the whole flow in one `flow` code block."
_PATTERN = (
    "Write it as a sub-flow that other flows will call. All that differs between callers is a "
    "{{PARAMETER}} in a step's prompt or command; there must be at least one. The last step's "
    "answer is the result."
)


@dataclass
class Brief:
    goal: str
    file: str
    """Where the flow will be, as messages show it."""
    is_pattern: bool = False
    existing: Sequence[AgentSpec] = ()
    details: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [f"Pattern: {self.goal}\n\n{_PATTERN}" if self.is_pattern else f"Goal: {self.goal}"]
        if self.details:
            parts.append("The user adds:\n" + "\n".join(f"- {each}" for each in self.details))
        if self.existing:
            parts.append(
                "These agents exist, beside the built-in ones. Call one by this name wherever it "
                f"fits, and define only what is lacking:\n{listing(self.existing)}"
            )
        return "\n\n".join(parts)


class TooWeak(AgentctlError):
    pass


class Designing:
    def __init__(self, designer: Consultant, brief: Brief, say: Callable[[str], None]) -> None:
        self._designer = designer
        self._brief = brief
        self._say = say
        self._language = _language_for(designer.agent)
        self._unreviewed: Answer | None = None

    def questions(self) -> list[str]:
        """None if the designer went straight to the flow, which `design` then starts from."""
        if self._designer.is_demo:
            return []
        answer = self._ask(_ASK)
        self._unreviewed = answer if answer.flow else None
        return answer.questions

    def design(self) -> Review:
        """One with warnings only if an attempt to be rid of them gave nothing better."""
        attempts = _DEMO_ATTEMPTS if self._designer.is_demo else ATTEMPTS
        review = self._review(self._unreviewed or self._ask(_WRITE))
        for attempt in range(2, attempts + 1):
            if review.plan and not review.diagnostics:
                break
            self._say(f"Mending, attempt {attempt} of {attempts}: {review.summary}")
            earlier, review = review, self._review(self._ask(_mend(review)))
            if earlier.plan:
                is_better = review.plan and len(review.diagnostics) < len(earlier.diagnostics)
                return review if is_better else earlier
        if review.plan is None:
            raise TooWeak(
                f"{self._designer.model.ref} gave no valid flow in {counted(attempts, 'attempt')}, "
                f"and seems too weak for this. Nothing was written.\nLast fault: {review.summary}",
                BETTER_MODEL,
            )
        return review

    def _ask(self, order: str) -> Answer:
        prompt = "\n\n".join(filter(None, (self._language, str(self._brief), order)))
        outcome = self._designer.ask(prompt, demo_tokens=_DEMO_TOKENS)
        if outcome.status == "passed":
            return read_answer(outcome.output)
        if not self._designer.is_demo:
            raise call_failed(self._designer.agent, outcome)
        return Answer()  # The start of a flow may pass `check`, and is still not the flow.

    def _review(self, answer: Answer) -> Review:
        if not answer.flow:
            return Review(FlowText(self._brief.file, ""), objection="the answer holds no flow")
        source = FlowText(self._brief.file, with_definitions(f"{answer.flow}\n", answer.agents))
        review = review_pattern if self._brief.is_pattern else review_flow
        return review(self._designer.project, source, self._designer.agent.prompt + self._language)


def _mend(review: Review) -> str:
    shown = f"You wrote:\n```flow\n{review.source.text}```\n\n" if review.source.text else ""
    return f"{shown}The check of your last answer found:\n{review.feedback}\n\nMend that. {_WRITE}"


def _language_for(designer: AgentSpec) -> str:
    """A workspace's own designer need not repeat the language."""
    if _LANGUAGE in designer.prompt:
        return ""
    packaged = read_text(PACKAGED_DIR / f"{designer.name}.md")
    return packaged[packaged.index(_LANGUAGE) :].strip()
