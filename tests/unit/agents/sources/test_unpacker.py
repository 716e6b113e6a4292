"""Archives that try to write outside their folder, or exceed a limit."""

import os
import tarfile

import pytest

from dryrig import InvalidInput
from dryrig.agents.sources import npm
from dryrig.agents.sources import unpacker as unpacking
from support.layouts import archive, write


def link(name, target, kind=tarfile.SYMTYPE):
    return (f"package/{name}", "", {"type": kind, "linkname": target})


def unpack(tmp_path, content):
    (tmp_path / "a.tgz").write_bytes(content)
    folder = write(tmp_path / "out", {})
    npm.unpack(tmp_path / "a.tgz", unpacking.Unpacker(folder, "it"))
    return folder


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
def test_an_unsafe_archive_is_rejected(tmp_path, monkeypatch, members, cause):
    monkeypatch.setattr(unpacking, "MAX_FILES", 5)
    monkeypatch.setattr(unpacking, "MAX_BYTES", 100)
    with pytest.raises(InvalidInput, match=cause):
        unpack(tmp_path, archive(*members))
    assert sorted(os.listdir(tmp_path)) == ["a.tgz", "out"]


def test_a_chain_of_links_cannot_lead_out(tmp_path):
    members = [link("here", "."), link("out", "here/.."), link("loop", "loop"), ("package/a", "x", {})]
    folder = unpack(tmp_path, archive(*members, link("hard", "package/a", tarfile.LNKTYPE)))
    assert sorted(os.listdir(folder)) == ["a", "hard", "here"]
    assert (folder / "hard").read_text() == "x"


def test_a_cut_archive_is_rejected(tmp_path):
    with pytest.raises(InvalidInput, match="damaged"):
        unpack(tmp_path, archive(("package/a", str(list(range(9000))), {}))[:4000])
