"""A search whose slow first steps, the model's download and the indexing, show their progress."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from agentctl.cli.views.bar import Bar
from agentctl.core.agent import AgentSpec
from agentctl.runs.project import Project
from agentctl.runs.search.finder import Finder
from agentctl.search.model_files import model_files

# Fewer are embedded before anyone could read about it.
_WORTH_SHOWING = 20


@contextmanager
def shown_finder(
    project: Project,
    agents: Sequence[AgentSpec] | None = None,
    *,
    keywords: bool = False,
    download: bool = True,
) -> Iterator[Finder]:
    if download and not keywords:
        with ExitStack() as stack:
            model_files(project.env, progress=Bar(stack).update)
    with ExitStack() as stack:
        bar = Bar(stack)

        def progress(done: int, total: int) -> None:
            nonlocal bar
            if total >= _WORTH_SHOWING:
                bar.update("Indexing agents", done, total)
                if done == total:  # The caller may print, or ask, before it leaves.
                    stack.close()
                    bar = Bar(stack)

        yield Finder(project, agents, keywords=keywords, download=download, progress=progress)
