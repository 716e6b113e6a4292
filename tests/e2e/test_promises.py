"""What tests/data/promises.txt lists is never taken away. Run this file as a script to accept what was added."""

import importlib
import inspect
import itertools
import re
import textwrap

import click
from ruamel.yaml import YAML

import _dryrig_pytest
from dryrig import DryrigError, checks
from dryrig.cases.schema import case_schema, config_schema
from dryrig.cli.main import main
from dryrig.rules import audit_codes
from dryrig.web.access import ACTIONS
from support import DATA, REPOSITORY

SNAPSHOT = DATA / "promises.txt"
MODULES = ("dryrig", "dryrig.checks", "dryrig.types", "dryrig.adapters", "dryrig.demo.pipeline")
# Users and adapters build these. Of any other class, only the attributes are promised.
BUILT = {"LiveModel", "ScriptedModel", "Launch", "Limits", "Observations", "Profile", "SkillUse"}
HEADER = """\
# What dryrig promises. Add to it with `cd tests; python -m e2e.test_promises`, and never take anything out.
# An attribute is promised only once it is added here by hand.
"""


def arguments(function):
    """The positional ones as one item, since their order is promised too."""

    def written(one):
        stars = {one.VAR_POSITIONAL: "*", one.VAR_KEYWORD: "**"}.get(one.kind, "")
        return stars + one.name + ("" if one.default is one.empty else f"={one.default!r}".replace(" ", ""))

    every = list(inspect.signature(function).parameters.values())
    positional = [one for one in every if one.kind < one.KEYWORD_ONLY]
    return [f"({','.join(map(written, positional))})", *(written(one) for one in every if one not in positional)]


def attributes(kind):
    declared = (name for base in kind.__mro__ for name in vars(base).get("__annotations__", ()))
    written = inspect.isfunction(kind.__init__) and kind.__init__.__code__.co_filename.endswith(".py")
    assigned = re.findall(r"self\.(\w+)", inspect.getsource(kind.__init__)) if written else ()
    return {*dir(kind), *declared, *assigned}


def python_names():
    for module in map(importlib.import_module, MODULES):
        yield module.__name__, module.__all__
        for name in module.__all__:
            value, title = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isfunction(value) or name in BUILT or (module is checks and name != "Check"):
                yield f"{title}()", arguments(value)
            if inspect.isclass(value):
                yield f"{title} attributes", attributes(value)
                if issubclass(value, DryrigError):
                    yield f"{title} is", [base.__name__ for base in value.__mro__[1:-3]]


def commands():
    context = click.Context(main)
    yield "commands", main.list_commands(context)
    for name in main.list_commands(context):
        options = main.get_command(context, name).params
        yield f"command {name}", [spelling for one in options for spelling in spellings(one)]


def spellings(parameter):
    if isinstance(parameter, click.Argument):
        return [parameter.name.upper()]
    if parameter.hidden:
        return []
    choices = getattr(parameter.type, "choices", ())
    return [*parameter.opts, *(f"{parameter.opts[0]}={choice}" for choice in choices)]


def keys(schema, title):
    """The keys of each mapping that a JSON Schema describes."""
    if isinstance(schema, list):
        for item in schema:
            yield from keys(item, title)
    elif isinstance(schema, dict):
        yield title, schema.get("properties", ())
        for name, inner in schema.get("properties", {}).items():
            yield from keys(inner, f"{title}.{name}")
        yield from keys([schema.get(name) for name in ("anyOf", "items", "additionalProperties")], title)


def file_keys():
    for name, schema in case_schema()["$defs"].items():
        # A check's arguments are those of Python.
        yield from itertools.islice(keys(schema, f"keys of {name}"), 0 if name == "Check" else None)
    for name, schema in config_schema()["$defs"].items():
        table = "" if name == "Settings" else f" [{name.removesuffix('Config').lower()}]"
        yield from keys(schema, f"dryrig.toml{table}")


def offered():
    action = YAML(typ="safe").load(REPOSITORY / "action.yml")
    others = {
        "audit codes": audit_codes(),
        "pytest fixtures": [name for name, value in vars(_dryrig_pytest).items() if "fixture" in repr(value)[:20]],
        "action inputs": action["inputs"],
        "action outputs": action["outputs"],
        "dryrig serve, POST": ACTIONS,
    }
    groups = itertools.chain(python_names(), commands(), file_keys(), others.items())
    return {(title, item) for title, items in groups for item in items}


def promised():
    groups = re.findall(r"^([^#\s].*):\n((?:  .*\n)+)", SNAPSHOT.read_text(), re.MULTILINE)
    return {(title, item) for title, items in groups for item in items.split()}


def added():
    return {(title, item) for title, item in offered() - promised() if not title.endswith(" attributes")}


def listing(pairs):
    indented = textwrap.TextWrapper(120, "  ", "  ", break_long_words=False, break_on_hyphens=False)
    groups = itertools.groupby(sorted(pairs), key=lambda pair: pair[0])
    return "".join(f"{title}:\n{indented.fill(' '.join(item for _, item in group))}\n" for title, group in groups)


def test_nothing_that_was_promised_is_gone():
    gone = promised() - offered()
    assert not gone, f"users rely on these, so put them back:\n{listing(gone)}"


def test_nothing_becomes_public_unawares():
    new = added()
    assert not new, f"make these private, or promise them for ever, as {SNAPSHOT.name} says:\n{listing(new)}"


if __name__ == "__main__":
    print(listing(added()) or "nothing was added")
    SNAPSHOT.write_text(HEADER + listing(promised() | added()))
