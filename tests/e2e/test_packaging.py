"""The package as a user installs it: outside the checkout, with no extra."""

import os
import shutil
import subprocess
import sys

import pytest

from support import REPOSITORY


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.needs("git")
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_it_installs_and_the_demo_runs(tmp_path, form):
    source = tmp_path / "source"
    shutil.copytree(REPOSITORY / "src", source / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY / name, source)
    if form == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = (
            "git",
            "-C",
            source,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@dryrig.test",
            "-c",
            "commit.gpgsign=false",
        )
        for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
            run(*git, *step)
        package = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    pip = (sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python")
    run(*pip, "install", "--no-compile", "--constraint", REPOSITORY / "constraints.txt", package)
    shutil.rmtree(source)
    # With only these on PATH, no Claude Code of this machine's can be found.
    (tmp_path / "bin").mkdir()
    for program in ("sh", "cat"):
        os.symlink(shutil.which(program), tmp_path / "bin" / program)
    printed = run(tmp_path / "venv/bin/dryrig", "demo", cwd=tmp_path, env={"PATH": str(tmp_path / "bin")})
    assert "Only the hook level runs" in printed
    assert "As expected" in printed
