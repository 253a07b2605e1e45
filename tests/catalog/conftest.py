import pytest

from agentctl.catalog.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path.resolve() / "project"
    root.mkdir()
    return Workspace(root)


@pytest.fixture
def write(workspace):
    def write(relative, content):
        path = workspace.root / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
