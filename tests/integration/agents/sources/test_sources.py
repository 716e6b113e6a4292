import base64
import hashlib
import http.server
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path, PurePath

import pytest

from dryrig import InvalidInput, SetupError, load_plugin
from dryrig.agents.sources import cache, is_remote, npm, resolve_source
from dryrig.agents.sources import unpacker as unpacking
from support.layouts import markdown, write

SKILL = {"skills/notes/SKILL.md": markdown()}


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith(("npm_", "git_")) or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("DRYRIG_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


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


def archive(*members):
    """Each member is a name, its text, and attributes of its header."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text, attributes in members:
            info = tarfile.TarInfo(name)
            for key, value in {"size": len(text), **attributes}.items():
                setattr(info, key, value)
            tar.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def link(name, target, kind=tarfile.SYMTYPE):
    return (f"package/{name}", "", {"type": kind, "linkname": target})


def unpack(tmp_path, content):
    (tmp_path / "a.tgz").write_bytes(content)
    folder = write(tmp_path / "out", {})
    npm.unpack(tmp_path / "a.tgz", unpacking.Unpacker(folder, "it"))
    return folder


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
def test_an_archive_that_does_not_fit_its_hash_is_refused(registry, tmp_path):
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
        assert sorted(os.listdir(plugin.root)) == ["run.sh", "skills"] and os.access(plugin.root / "run.sh", os.X_OK)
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
        assert (root / "near").read_bytes() == b"text\n" and not (tmp_path / "ran").exists()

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


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        *((f"npm:kit{version}", "not pinned") for version in ("", "@latest", "@^1.2.3", "@1.2", "@file:../x")),
        *((f"npm:{name}@1.2.3", "not a package") for name in ("--help", "../kit", "kit.tgz", "a/b")),
        *((f"git+file:///kit{ref}", "not pinned") for ref in ("", "@main", "@v1.0", "@abc", "@feature/x")),
        ("git+ssh://git@host.invalid/kit", "names no commit"),
        *((f"git+{url}@abcdef0", "not a repository") for url in ("--upload-pack=x", "ext::true", "ssh://-oX/kit")),
        ("git+file:///kit@abcdef0#../x", "leads out"),
        ("https://host.invalid/kit", r"put git\+ before"),
        ("gone", "does not exist"),
        ("", "a source is"),
        ("a\0", "a source is"),
        (None, "a source is"),
    ],
)
def test_a_bad_source_is_refused_before_anything_is_fetched(source, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InvalidInput, match=cause):
        resolve_source(source)
    assert not (tmp_path / "cache").exists()


def test_an_error_shows_no_password():
    with pytest.raises(InvalidInput) as raised:
        resolve_source("git+https://me:hunter2@host.invalid/kit@main")
    assert "hunter2" not in str(raised.value) and "host.invalid/kit" in str(raised.value)


def test_a_missing_client_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="npm is needed"):
        resolve_source("npm:kit@1.2.3")


def test_only_text_is_remote():
    assert is_remote("npm:a@1.0.0") and not is_remote(Path("npm:a@1.0.0")) and not is_remote("folder")


def test_where_the_cache_is(tmp_path, monkeypatch):
    monkeypatch.delenv("DRYRIG_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.cache_root() == tmp_path / "xdg/dryrig"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache.cache_root() == tmp_path / ".cache/dryrig"


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([("package/../../escaped", "x", {})], "leads out"),
        ([link("a", "..", tarfile.LNKTYPE)], "leads out"),
        ([link("a", ".."), ("package/a/escaped", "x", {})], "overlaps"),
        ([link("a", ".."), link("a/escaped", "x")], "overlaps"),
        ([("package/pipe", "", {"type": tarfile.FIFOTYPE})], "device or a pipe"),
        ([("package/a", "", {"pax_headers": {"comment": "x" * 5 * 2**20}})], "header is too large"),
        ([("package/.git/config", "", {})], "read by git"),
        ([("package/a", "", {}), ("package/a/b", "", {})], "cannot be created"),
        ([("package/a", "x" * 101, {})], "larger than the limit"),
        ([(f"package/{number}", "", {}) for number in range(6)], "limit of 5 files"),
    ],
)
def test_an_unsafe_archive_is_refused(tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(unpacking, "MAX_FILES", 5)
    monkeypatch.setattr(unpacking, "MAX_BYTES", 100)
    with pytest.raises(InvalidInput, match=cause):
        unpack(tmp_path, archive(*members))
    assert sorted(os.listdir(tmp_path)) == ["a.tgz", "out"]


def test_a_chain_of_links_cannot_lead_out(tmp_path):
    members = [link("here", "."), link("out", "here/.."), link("loop", "loop"), ("package/a", "x", {})]
    folder = unpack(tmp_path, archive(*members, link("hard", "package/a", tarfile.LNKTYPE)))
    assert sorted(os.listdir(folder)) == ["a", "hard", "here"] and (folder / "hard").read_text() == "x"


def test_a_cut_archive_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="damaged"):
        unpack(tmp_path, archive(("package/a", str(list(range(9000))), {}))[:4000])
