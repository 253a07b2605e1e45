"""Opens the project for a caller that is no command."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agentctl.catalog.workspace import Workspace
from agentctl.runs.project import Project


@contextmanager
def project_here(folder: Path = Path()) -> Iterator[Project]:
    """With the environment as it is now, and with no change left half done."""
    with closing(Project(Workspace.find(folder), dict(os.environ))) as project:
        project.recover()
        yield project
