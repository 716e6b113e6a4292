"""pytest on one empty test, with dryrig's wheel installed and without it."""

import subprocess
import sys
from statistics import median

from measuring import ROOT, Row, in_turns, require, run_python, tool_python


def unused_plugin(folder, rounds):
    """pytest has an environment of its own, since other plugins would slow both sides and so hide ours."""
    python = tool_python("pytest")
    (folder / "project").mkdir()
    (folder / "project/test_nothing.py").write_text("def test_nothing():\n    pass\n")
    (folder / "without").mkdir()
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", folder / "with", ROOT]
    installed = subprocess.run([sys.executable, "-m", "pip", *install], capture_output=True, text=True)
    require(not installed.returncode, f"the wheel could not be installed: {installed.stderr}")

    def pytest(packages):
        env = {"PYTHONPATH": str(folder / packages)}
        done = run_python(["-m", "pytest"], folder / "project", python=python, env=env)
        require((b"plugins: dryrig" in done.stdout) == (packages == "with"), "the wrong plugins were loaded")
        return done.seconds * 1000

    ours, bare = in_turns([lambda: pytest("with"), lambda: pytest("without")], rounds)
    ratio = median(one / other for one, other in zip(ours, bare, strict=True))
    work = "pytest start-up, dryrig installed but unused"
    yield Row(work, "ms", median(ours), "without it", median(bare), must=1.05, goal=1.01, paired_ratio=ratio)
