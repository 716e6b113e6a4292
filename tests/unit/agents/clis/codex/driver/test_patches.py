"""Write and Edit calls as patches, and back."""

from hypothesis import given
from hypothesis import strategies as st

from dryrig.agents.clis.codex.driver import patches
from dryrig.llm.script import Call

TEXT = st.text("ab \n", max_size=8)


@given(TEXT, TEXT.filter(bool), TEXT, TEXT, st.booleans())
def test_an_edit_becomes_a_patch_of_whole_lines_with_the_same_result(before, old, after, new, everywhere):
    current = f"{before}{old}{after}end\n"
    (call,) = patches.calls_in(patches.edit_patch("f", old, new, current, everywhere=everywhere), "/p")
    removed, added = call.input["old_string"], call.input["new_string"]
    patched = f"\n{current}".replace(f"\n{removed}", f"\n{added}", 1)[1:]
    assert patched == current.replace(old, new, -1 if everywhere else 1)


def test_a_patch_is_one_call_for_each_file():
    patch = patches.wrap_patch(
        "*** Add File: a\n+*** Add File: no\n*** Update File: ../b\n*** Move to: c\n@@\n-x\n+y\n"
    )
    write, edit = patches.calls_in(patch, "/p")
    assert write == Call("Write", {"file_path": "/p/a", "content": "*** Add File: no\n"})
    assert [edit.input[key] for key in ("file_path", "move_to", "old_string")] == ["/b", "/p/c", "x\n"]
