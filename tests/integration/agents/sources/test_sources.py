"""Sources that are fetched with the real npm and git."""

import base64
import hashlib
import http.server
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import PurePath

import pytest

from dryrig import InvalidInput, SetupError, load_plugin
from dryrig.agents.sources import resolve_source
from support.layouts import archive, markdown, write

SKILL = {"skills/notes/SKILL.md": markdown()}


pytestmark = pytest.mark.usefixtures("own_home")


def git(repository, *arguments):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.run(command, cwd=repository, check=True, capture_output=True, text=True).stdout.strip()


def commit(repository, files, executable=()):
    write(repository, files)
    for name in executable:
        (repository / name).chmod(0o755)
    git(repository, "init", "-q")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Change")
    return f"git+file://{repository}@{git(repository, 'rev-parse', 'HEAD')}"


@pytest.fixture
def registry(tmp_path, monkeypatch):
    """Serves @scope/kit 1.2.3, whose scripts would leave a file."""
    scripts = dict.fromkeys(("preinstall", "postinstall", "prepare", "prepack"), f"touch {tmp_path}/ran")
    package = {"name": "@scope/kit", "version": "1.2.3", "scripts": scripts}
    content = archive(
        ("package/package.json", json.dumps(package), {}),
        ("package/run.sh", "true", {"mode": 0o4777}),
        ("package/skills/notes/SKILL.md", markdown(), {}),
    )

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            digest = base64.b64encode(hashlib.sha512(content).digest()).decode()
            dist = {"tarball": f"{url}/kit.tgz", "integrity": f"sha512-{digest}"}
            listing = json.dumps({"name": "@scope/kit", "versions": {"1.2.3": package | {"dist": dist}}}).encode()
            body = server.content if self.path.endswith(".tgz") else listing
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url, server.content, server.requests = f"http://127.0.0.1:{server.server_port}", content, 0
        server.url = url
        monkeypatch.setenv("npm_config_registry", url)
        monkeypatch.setenv("npm_config_cache", str(tmp_path / "npm"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.needs("npm")
def test_an_npm_package_is_fetched_once_and_runs_no_script(registry, tmp_path):
    plugin = load_plugin("npm:@scope/kit@1.2.3")
    assert [skill.name for skill in plugin.skills] == ["kit:notes"]
    assert (plugin.root / "run.sh").stat().st_mode & 0o7777 == 0o755
    assert not (tmp_path / "ran").exists()
    before = registry.requests
    assert resolve_source("npm:@scope/kit@1.2.3#skills") == plugin.root / "skills"
    assert registry.requests == before > 0


@pytest.mark.needs("npm")
def test_an_archive_that_does_not_fit_its_hash_is_rejected(registry, tmp_path):
    registry.content = archive(("package/package.json", "{}", {}))
    with pytest.raises(SetupError, match="EINTEGRITY"):
        resolve_source("npm:@scope/kit@1.2.3")
    assert not list((tmp_path / "cache").rglob("package.json"))


@pytest.mark.needs("npm")
def test_a_project_that_asks_for_other_tools_still_lends_its_registry(registry, tmp_path, monkeypatch):
    engines = {"packageManager": {"name": "pnpm"}, "runtime": {"name": "node", "version": "<1"}}
    write(tmp_path, {"package.json": {"devEngines": engines}, ".npmrc": f"registry={registry.url}"})
    monkeypatch.delenv("npm_config_registry")
    assert load_plugin("npm:@scope/kit@1.2.3").skills


@pytest.mark.needs("git")
class TestGit:
    @pytest.mark.parametrize("digits", [40, 10])
    def test_the_hash_that_git_shows_for_an_annotated_tag_pins_its_commit(self, digits, tmp_path):
        repository = tmp_path / "kit.git"
        commit(repository, SKILL)
        git(repository, "tag", "-am", "First", "v1")
        commit(repository, {"later": ""})
        source = f"git+file://{repository}@{git(tmp_path, 'ls-remote', str(repository), 'v1')[:digits]}"
        assert os.listdir(resolve_source(source)) == ["skills"]
        shutil.rmtree(repository)
        assert os.listdir(resolve_source(source)) == ["skills"]

    def test_an_old_commit_is_fetched_and_then_works_offline(self, tmp_path):
        source = commit(tmp_path / "kit.git", SKILL | {"run.sh": "true"}, executable=["run.sh"])
        commit(tmp_path / "kit.git", {"later": ""})
        plugin = load_plugin(source[:-32])
        assert [skill.name for skill in plugin.skills] == ["kit:notes"]
        assert sorted(os.listdir(plugin.root)) == ["run.sh", "skills"]
        assert os.access(plugin.root / "run.sh", os.X_OK)
        shutil.rmtree(tmp_path / "kit.git")
        assert resolve_source(source) == resolve_source(source[:-30]) == plugin.root

    def test_a_subfolder_names_the_plugin(self, tmp_path):
        source = commit(tmp_path / "all", {f"plugins/one/{name}": text for name, text in SKILL.items()})
        assert (
            load_plugin(f"{source}#plugins/one").name
            == load_plugin(f"{source}#subdirectory=plugins/one/").name
            == "one"
        )
        with pytest.raises(InvalidInput, match="did you mean 'one'"):
            resolve_source(f"{source}#plugins/ones")

    def test_no_filter_or_attribute_applies_and_no_link_leads_out(self, tmp_path):
        files = {".gitattributes": "* filter=mark export-ignore eol=crlf", "a": "text\n"}
        links = {"near": PurePath("a"), "far": tmp_path, "up": PurePath("../kit/a")}
        source = commit(tmp_path / "kit", files | links)
        (tmp_path / ".gitconfig").write_text(f'[filter "mark"]\nsmudge = touch {tmp_path}/ran\n')
        root = resolve_source(source)
        assert sorted(os.listdir(root)) == [".gitattributes", "a", "near"]
        assert (root / "near").read_bytes() == b"text\n"
        assert not (tmp_path / "ran").exists()

    def test_a_branch_that_is_named_like_a_hash_is_no_commit(self, tmp_path):
        source = commit(tmp_path / "kit", SKILL)
        git(tmp_path / "kit", "branch", "deadbeef")
        with pytest.raises(InvalidInput, match="has no commit deadbeef"):
            resolve_source(source[:-40] + "deadbeef")

    def test_a_missing_repository(self, tmp_path):
        with pytest.raises(SetupError, match=r"cannot fetch .* not in the cache"):
            resolve_source(f"git+file://{tmp_path}/gone@{'a' * 40}")

    def test_an_edited_cache_is_fetched_again(self, tmp_path):
        source = commit(tmp_path / "kit", {"a": "text"})
        (resolve_source(source) / "a").write_text("edit")
        assert (resolve_source(source) / "a").read_text() == "text"

    def test_a_cache_with_new_file_times_still_works_offline(self, tmp_path):
        source = commit(tmp_path / "kit", {"a": "text"})
        (resolve_source(source) / "a").touch()
        shutil.rmtree(tmp_path / "kit")
        assert (resolve_source(source) / "a").read_text() == "text"

    def test_processes_that_race_all_get_the_whole_source(self, tmp_path):
        source = commit(tmp_path / "kit", {str(number): "" for number in range(200)})
        code = f"import os, dryrig.agents.sources as s; print(len(os.listdir(s.resolve_source({source!r}))))"
        racers = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(4)]
        assert [racer.communicate()[0] for racer in racers] == [b"200\n"] * 4
