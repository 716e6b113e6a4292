"""The files of a git repository with one empty commit, built without running git."""

from dryrig.agents.world.git_objects import ObjectStore


def repository_files(branch: str = "main") -> dict[str, str | bytes]:
    """Return the content of `.git/` by path. `branch` is checked out, and it and `main` point to the one commit."""
    store = ObjectStore()
    commit = store.add_commit(store.add_tree({}), None, "Start")
    files: dict[str, str | bytes] = {"HEAD": f"ref: refs/heads/{branch}\n", **store.pack_files()}
    files |= {f"refs/heads/{name}": f"{commit.hex()}\n" for name in ("main", branch)}
    return {f".git/{path}": content for path, content in files.items()}
