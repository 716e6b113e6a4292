"""Sources that are judged before anything is fetched."""

from pathlib import Path

import pytest

from dryrig import InvalidInput, SetupError
from dryrig.agents.sources import cache, is_remote, resolve_source

pytestmark = pytest.mark.usefixtures("own_home")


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
def test_a_bad_source_is_rejected_before_anything_is_fetched(source, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InvalidInput, match=cause):
        resolve_source(source)
    assert not (tmp_path / "cache").exists()


def test_an_error_shows_no_password():
    with pytest.raises(InvalidInput) as raised:
        resolve_source("git+https://me:hunter2@host.invalid/kit@main")
    assert "hunter2" not in str(raised.value)
    assert "host.invalid/kit" in str(raised.value)


def test_a_missing_client_is_named(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="npm is needed"):
        resolve_source("npm:kit@1.2.3")


def test_only_text_is_remote():
    assert is_remote("npm:a@1.0.0")
    assert not is_remote(Path("npm:a@1.0.0"))
    assert not is_remote("folder")


def test_where_the_cache_is(tmp_path, monkeypatch):
    monkeypatch.delenv("DRYRIG_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert cache.cache_root() == tmp_path / "xdg/dryrig"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache.cache_root() == tmp_path / ".cache/dryrig"
