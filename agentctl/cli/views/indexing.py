"""A search whose slow first steps, the model's download and the indexing, show their progress."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from agentctl.core.agent import AgentSpec
from agentctl.runs.finder import Finder
from agentctl.runs.project import Project


@contextmanager
def shown_finder(
    project: Project,
    agents: Sequence[AgentSpec] | None = None,
    *,
    keywords: bool = False,
    download: bool = True,
) -> Iterator[Finder]:
    with ExitStack():
        yield Finder(project, agents, keywords=keywords, download=download)
