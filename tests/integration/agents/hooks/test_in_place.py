from dryrig import run_hook


def test_run_folders_are_not_taken_for_a_hooks_writes(tmp_path):
    run = run_hook("mkdir .dryrig; touch .dryrig/trials made", "Stop", cwd=tmp_path, trusted=True, watch_files=True)
    assert run.files_written == ["made"]
