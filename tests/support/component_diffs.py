"""Compares the components of two versions that are given as tables of files."""

from concurrent.futures import ThreadPoolExecutor

from dryrig import load_plugin
from dryrig.changes.components.api import compare_components
from dryrig.changes.versions import Versions
from support.layouts import write


def compare(tmp_path, old, edits, cli="claude"):
    """`edits` are the files that differ in the new version. None removes one."""
    new = {name: content for name, content in (old | edits).items() if content is not None}
    roots = write(tmp_path / "old/demo", old), write(tmp_path / "new/demo", new)
    with ThreadPoolExecutor(2) as pool:
        return compare_components(Versions(*(load_plugin(root, cli=cli) for root in roots), frozenset(edits), pool))


def rows(part):
    """Each change as (component, kind, old, new), with "loosens" at the end if it does."""
    return sorted(
        (one.component, one.kind, one.old, one.new, *(["loosens"] if one.loosens else [])) for one in part.changes
    )


def gaps(part):
    return sorted((gap.file, gap.component) for gap in part.gaps)


def document(body="Body.", **fields):
    header = "".join(f"{key.replace('_', '-')}: {value}\n" for key, value in fields.items())
    return f"---\n{header}---\n{body}\n"
