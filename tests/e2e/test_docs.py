"""The examples and tutorials in the README and the docs run, and the generated pages match the code."""

import contextlib
import inspect
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import tomllib

import pytest

import dryrig as package
from dryrig import checks, run_pipeline
from dryrig.checks.framework.base import REGISTRY
from dryrig.config import find_config
from support import REPOSITORY, dryrig, write
from support.mock_pipeline import Answer, MockPipeline

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def name_of(page):
    return str(page.relative_to(REPOSITORY).with_suffix("")).removeprefix("docs/")


def examples(language):
    for page in PAGES:
        for number, code in enumerate(re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S), 1):
            marks = [pytest.mark.sandbox] if re.search("plugin|agent|guard_stops|trusted|egress|strict", code) else []
            marks += [pytest.mark.needs("node", "npm")] if "npm:" in code else []
            yield pytest.param(textwrap.dedent(code), id=f"{name_of(page)}-{number}", marks=marks)


@pytest.fixture
def project(tmp_path):
    # The team project has cases of its own, which every example would run too.
    return shutil.copytree(REPOSITORY / "examples", tmp_path / "project", ignore=shutil.ignore_patterns("team-project"))


@pytest.mark.parametrize("code", list(examples("python")))
def test_python(project, code):
    write(project, {"example.py": code})
    runner = ["-m", "pytest"] if "\ndef test_" in code else []
    done = subprocess.run(
        [sys.executable, *runner, "example.py"], cwd=project, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", list(examples("yaml")))
def test_yaml(project, code):
    done = dryrig("run", cwd=write(project, {"tests/example.dryrig.yaml": code}))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("code", list(examples("toml")))
def test_toml(tmp_path, code):
    assert find_config(write(tmp_path, {"dryrig.toml": code})).file == tmp_path / "dryrig.toml"


@pytest.mark.parametrize("page", [*PAGES, REPOSITORY / "CHANGELOG.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_check_is_documented():
    text = (REPOSITORY / "docs/reference/checks.md").read_text()
    assert [key for key in REGISTRY if not re.search(rf"^### {key}$", text, re.M)] == []


def test_every_page_is_in_the_index():
    docs = REPOSITORY / "docs"
    index = (docs / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page.relative_to(docs)})" not in index] == [docs / "README.md"]


def test_the_generated_pages_are_up_to_date():
    pages = runpy.run_path(REPOSITORY / "scripts/generate_reference.py")["pages"]()
    assert len(pages) == 5
    for path, text in pages.items():
        assert path.read_text() == text, "run `make docs`"


def test_every_configuration_key_is_described():
    page = (REPOSITORY / "docs/reference/configuration.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|[^|]*\|(.*)\|$", page, re.M)
    assert len(rows) > 70
    assert [key for key, meaning in rows if not meaning.strip()] == []


def public_callables():
    for module in (package, checks):
        for name in module.__all__:
            value = getattr(module, name)
            if (
                inspect.isfunction(value)
                or name in ("LiveModel", "ScriptedModel")
                or (module is checks and name != "Check")
            ):
                yield pytest.param(value, id=name)


@pytest.mark.parametrize("value", list(public_callables()))
def test_a_public_function_documents_each_argument(value):
    documented = {
        name
        for names in re.findall(r"^ +([\w*, ]+): ", inspect.getdoc(value), re.M)
        for name in re.findall(r"\w+", names)
    }
    assert [name for name in inspect.signature(value).parameters if name not in documented] == []


@pytest.mark.parametrize("name", [pytest.param("audit-a-plugin", marks=pytest.mark.sandbox), "replay-a-pipeline"])
def test_a_tutorial_works_in_one_shell(name, tmp_path):
    """A block may say `exits N`, and a `text output` block after it shows lines that it must print."""
    page = (REPOSITORY / f"docs/tutorials/{name}.md").read_text()
    steps = re.findall(r"```sh tutorial(?: exits (\d))?\n(.*?)```(?:[^`]*```text output\n(.*?)```)?", page, re.S)
    script = "trap 'echo \"exit status $?\"' ERR\n" + "echo END OF STEP\n".join(commands for _, commands, _ in steps)
    env = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"}
    (tmp_path / "empty").mkdir()
    with open(tmp_path / "log", "w") as log:
        options = {"cwd": tmp_path / "empty", "env": env, "stdout": log, "stderr": log}
        shell = subprocess.Popen(["bash", "-c", script], start_new_session=True, **options)
    try:
        shell.wait(timeout=200)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    outputs = (tmp_path / "log").read_text().split("END OF STEP\n")
    assert len(steps) > 3
    for (status, _, expected), output in zip(steps, outputs, strict=True):
        assert re.findall(r"^exit status (\d+)$", output, re.M) == list(status), output
        assert [line for line in expected.splitlines() if line not in output] == [], output


def test_a_stream_with_its_own_names_is_read_as_the_page_says():
    page = (REPOSITORY / "docs/guides/response-mapping.md").read_text()
    stream, config = (re.search(rf"```{fence}\n(.*?)```", page, re.S)[1] for fence in ("text stream", "toml"))
    with MockPipeline() as server:
        server.answers(Answer([stream]))
        threading.Thread(target=server.handle_request, daemon=True).start()
        trace = run_pipeline("soup?", url=server.url, **tomllib.loads(config)["pipeline"])
    assert (trace.route, trace.output) == ("recipe", "Two soups.")
    assert [(card.template, card.props["title"]) for card in trace.cards] == [("dish", "Leek"), ("dish", "Pea")]
