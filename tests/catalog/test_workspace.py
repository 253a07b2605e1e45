from pathlib import Path

import pytest

from agentctl.catalog.workspace import Workspace


@pytest.mark.parametrize("mark", ["agents/registry.json", ".agentctl/journal"])
def test_the_nearest_marked_folder_is_the_workspace(workspace, write, mark):
    write(mark, "")
    write(f"inner/{mark}", "")
    start = write("inner/src/agents/a.md", "").parent
    assert Workspace.find(start).root == workspace.root / "inner"


def test_without_a_mark_the_start_is_the_workspace(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    assert Workspace.find(Path()) == workspace
    assert list(workspace.root.iterdir()) == []


def test_display(workspace):
    assert workspace.display(workspace.registry_path) == "agents/registry.json"
    assert workspace.display(workspace.root.parent) == str(workspace.root.parent)
