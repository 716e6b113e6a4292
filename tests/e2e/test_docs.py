"""Every Python, YAML and TOML example in the README and the docs runs, beside a copy of examples/."""

import re
import shutil
import subprocess
import sys
import textwrap
import threading
import tomllib

import msgspec
import pytest

from dryrig import run_pipeline
from dryrig.checks.framework.base import REGISTRY
from dryrig.config import Settings, find_config
from support import REPOSITORY, dryrig, write
from support.mock_pipeline import Answer, MockPipeline

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def examples(language):
    for page in PAGES:
        for number, code in enumerate(re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.M | re.S), 1):
            marks = [pytest.mark.sandbox] if re.search("plugin|agent|guard_stops|trusted|egress|strict", code) else []
            marks += [pytest.mark.needs("node", "npm")] if "npm:" in code else []
            yield pytest.param(textwrap.dedent(code), id=f"{page.stem}-{number}", marks=marks)


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(REPOSITORY / "examples", tmp_path / "project")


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_check_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [key for key in REGISTRY if not re.search(rf"`(checks\.)?{key}\b", text)] == []


def test_every_page_is_in_the_readme():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def tables(struct, name):
    """Each table of the configuration, as its heading and the defaults of its keys."""
    defaults = {}
    for field in struct.fields:
        kind, table = field.type, f"{name}.{field.name}".lstrip(".")
        if isinstance(kind, msgspec.inspect.DictType):
            kind, table = kind.value_type, f"{table}.NAME"
        kind = kind.types[0] if isinstance(kind, msgspec.inspect.UnionType) else kind
        if isinstance(kind, msgspec.inspect.StructType):
            yield from tables(kind, table)
        elif field.required:
            defaults[field.name] = "required"
        else:
            defaults[field.name] = None if field.default in (None, (), "", msgspec.NODEFAULT) else field.default
    yield f"`[{name}]`" if name else "Top level", defaults


def test_the_configuration_page_has_every_key_and_its_default():
    def value(cell):
        return tomllib.loads(f"it = {cell.strip('`')}")["it"] if "`" in cell else cell or None

    documented = {}
    for section in (REPOSITORY / "docs/configuration.md").read_text().split("\n## ")[1:-1]:
        rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|", section, re.M)
        documented[section.partition("\n")[0]] = {key: value(cell.strip()) for key, cell in rows}
    assert documented == dict(tables(msgspec.inspect.type_info(Settings), ""))


def test_a_stream_with_its_own_names_is_read_as_the_page_says():
    page = (REPOSITORY / "docs/responses.md").read_text()
    stream, config = (re.search(rf"```{fence}\n(.*?)```", page, re.S)[1] for fence in ("text stream", "toml"))
    with MockPipeline() as server:
        server.answers(Answer([stream]))
        threading.Thread(target=server.handle_request, daemon=True).start()
        trace = run_pipeline("soup?", url=server.url, **tomllib.loads(config)["pipeline"])
    assert (trace.route, trace.output) == ("recipe", "Two soups.")
    assert [(card.template, card.props["title"]) for card in trace.cards] == [("dish", "Leek"), ("dish", "Pea")]
