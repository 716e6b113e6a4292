import pytest

from dryrig.sandbox.process import run_process
from dryrig.sandbox.workspace import Workspace
from support.sandbox import both_ways, write


def run(workspace, script):
    return run_process(workspace, ["sh", "-c", script], env=workspace.environment(), timeout=30).stdout


@both_ways
def test_temporary_files_last_for_one_workspace(sandboxed):
    with Workspace(sandboxed=sandboxed) as workspace:
        run(workspace, "cd $TMPDIR; mkdir a; echo 1 > a/b; touch -d @5 a/b; ln -s a/b link; touch gone; mkfifo pipe")
        run(workspace, "rm $TMPDIR/gone")
        assert run(workspace, "cd $TMPDIR; cat link; stat -c %Y a/b; ls gone") == "1\n5\n"
        assert workspace.notes == []
    with Workspace(sandboxed=sandboxed) as workspace:
        assert run(workspace, "ls $TMPDIR/a || echo none") == "none\n"


@pytest.mark.sandbox
def test_nothing_is_copied_through_a_link_that_the_sandbox_makes(tmp_path):
    outside = write(tmp_path / "outside/file").parent
    with Workspace(sandboxed=True) as workspace:
        workspace.aliases["/tmp/alias"] = str(outside)
        assert run(workspace, "rm /tmp/alias && mkdir /tmp/alias && touch /tmp/alias/new && echo done") == "done\n"
        assert run(workspace, "readlink /tmp/alias") == f"{outside}\n"
    assert [path.name for path in outside.iterdir()] == ["file"]
