"""The files of a git repository with one empty commit, built without running git."""

import hashlib
import zlib

_AUTHOR = "Jo <jo@example.test> 1700000000 +0000"


def repository_files(branch: str = "main") -> dict[str, str | bytes]:
    """Return the content of `.git/` by path. `branch` is checked out, and it and `main` point to the one commit."""
    files: dict[str, str | bytes] = {".git/HEAD": f"ref: refs/heads/{branch}\n"}

    def store(kind: str, content: str) -> str:
        raw = f"{kind} {len(content)}\0{content}".encode()
        digest = hashlib.sha1(raw, usedforsecurity=False).hexdigest()
        files[f".git/objects/{digest[:2]}/{digest[2:]}"] = zlib.compress(raw)
        return digest

    commit = store("commit", f"tree {store('tree', '')}\nauthor {_AUTHOR}\ncommitter {_AUTHOR}\n\nStart\n")
    return files | {f".git/refs/heads/{name}": f"{commit}\n" for name in ("main", branch)}
