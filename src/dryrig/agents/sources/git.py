"""Fetches one commit of a git repository. There is no checkout, so no git hook or filter runs."""

import os
import re
from pathlib import Path

from dryrig.agents.sources import cache
from dryrig.agents.sources.clients import ClientFailed, run_client, start_client, without_credentials
from dryrig.agents.sources.unpacker import MAX_LINK_BYTES, Unpacker
from dryrig.core.errors import InvalidInput, SetupError

_COMMIT = re.compile(r"[0-9a-fA-F]{7,40}|[0-9a-fA-F]{64}")
# Neither a user nor a host may start with a dash, which ssh would take for an option.
_URL = re.compile(
    r"(?:https?|ssh|git)://(?:[^-@/\s][^@/\s]*@)?[\w\[][^@/\s]*/\S+|file://[^/]*/.+|\w[\w.-]*@\w[\w.-]*:[^-:\s]\S*"
)
_GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "gc.auto=0", "-c", "maintenance.auto=false")
# These are set when dryrig runs inside a git hook. They would point git at the user's own repository.
_REPOSITORY_VARIABLES = re.compile(r"GIT_(\w*DIR\w*|WORK_TREE|INDEX_FILE|NAMESPACE|QUARANTINE_PATH|\w+_FILE)")


def fetch(address: str) -> Path:
    """Return the cached folder for `URL@COMMIT`, fetching it if necessary."""
    url, commit = _parse(address)
    public = without_credentials(url).rstrip("/").removesuffix("/.git")
    name = re.split("[/:]", public)[-1].removesuffix(".git").strip(".") or "repository"
    versions = cache.versions_folder("git", public, name)

    def find() -> Path | None:
        entries = list(versions.glob(f"{commit}*"))
        return cache.verified_folder(entries[0], name) if len(entries) == 1 else None

    def fill(folder: Path, scratch: Path) -> str:
        repository = _BareRepository(scratch / "objects.git", sha256=len(commit) == 64)
        full = repository.download(url, commit)
        repository.copy_out(full, Unpacker(folder, f"git+{public}@{commit}"))
        return full

    return cache.get_or_create(versions, name, find, fill)


def _parse(address: str) -> tuple[str, str]:
    url, _, commit = address.rpartition("@")
    if not _URL.fullmatch(url):
        url, commit = address, ""
    shown = without_credentials(url)
    if not _URL.fullmatch(url):
        raise InvalidInput(f"{shown!r} is not a repository's URL; write git+https://HOST/PATH@COMMIT (or ssh, file)")
    if not _COMMIT.fullmatch(commit):
        problem = f"{commit!r} is not a commit hash of 7 or more digits" if commit else "it names no commit"
        raise InvalidInput(
            f"git+{shown} is not pinned: {problem}. A branch or tag can move, so write git+{shown}@COMMIT; "
            f"`git ls-remote {shown} {commit or 'HEAD'}` shows the hash"
        )
    return url, commit.lower()


class _BareRepository:
    """A temporary bare repository that a commit is fetched into."""

    def __init__(self, folder: Path, *, sha256: bool) -> None:
        folder.mkdir()
        self._folder = folder
        self._env = {name: value for name, value in os.environ.items() if not _REPOSITORY_VARIABLES.fullmatch(name)}
        self._env |= {
            "GIT_DIR": str(folder),
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
        }
        self._git("init", "--quiet", "--bare", "--template=", *(["--object-format=sha256"] if sha256 else []))

    def download(self, url: str, commit: str) -> str:
        """Fetch as little as possible, and return the commit's full hash. git verifies each object's hash."""
        attempts = [["--", url, "+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"]]
        if len(commit) >= 40:
            attempts.insert(0, ["--depth=1", "--", url, commit])
        else:
            attempts.append(["--", url, "+refs/*:refs/all/*", "+HEAD:refs/head"])
        shown = without_credentials(url)
        for attempt in attempts:
            try:
                self._git("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", *attempt)
            except ClientFailed as error:
                if attempt[0] == "--depth=1":
                    continue  # Not every server serves a commit by its hash.
                raise SetupError(f"cannot fetch {shown}, and {commit} is not in the cache: {error}") from None
            # Looking objects up by prefix ignores a branch or tag that is named like a hash.
            objects = self._git("rev-parse", f"--disambiguate={commit}").decode().split()
            commits = [found for found in objects if self._leads_to_commit(found)]
            if len(commits) > 1:
                raise InvalidInput(f"{commit} matches several commits of {shown}; give more digits")
            if commits:
                return commits[0]
        raise InvalidInput(f"{shown} has no commit {commit}")

    def _leads_to_commit(self, name: str) -> bool:
        """Return whether an object is a commit or an annotated tag of one, whose hash `git ls-remote` shows."""
        try:
            self._git("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")
        except ClientFailed:
            return False
        return True

    def copy_out(self, commit: str, unpacker: Unpacker) -> None:
        """Write the files of a commit, straight from its objects."""
        with start_client([*_GIT, "ls-tree", "-rz", commit], self._folder, self._env) as listing:
            assert listing.stdout
            rows = listing.stdout.read(2**26 + 1)
            if len(rows) > 2**26 or listing.wait():
                raise unpacker.error("its list of files is damaged or too long")
        entries = [(row.partition(b"\t")[0].split(), row.partition(b"\t")[2]) for row in rows.split(b"\0") if row]
        # A submodule has the type `commit`, and is not fetched.
        blobs = [(mode, digest, os.fsdecode(name)) for (mode, kind, digest), name in entries if kind == b"blob"]
        wanted = self._folder / "wanted"
        wanted.write_bytes(b"".join(digest + b"\n" for _, digest, _ in blobs))
        with (
            open(wanted, "rb") as stdin,
            start_client([*_GIT, "cat-file", "--batch"], self._folder, self._env, stdin) as git,
        ):
            assert git.stdout
            for mode, _, name in blobs:
                header = git.stdout.readline().split()
                if len(header) != 3:
                    raise unpacker.error(f"the content of {name!r} is missing")
                size = int(header[2])
                if mode == b"120000" and size < MAX_LINK_BYTES:
                    unpacker.add_link(name, os.fsdecode(git.stdout.read(size)))
                else:
                    unpacker.add_file(name, git.stdout, size, executable=mode == b"100755")
                git.stdout.read(1)
        unpacker.finish()

    def _git(self, *arguments: str) -> bytes:
        return run_client([*_GIT, *arguments], self._folder, self._env)
