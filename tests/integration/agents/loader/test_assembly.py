"""The loader on generated input."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig import InvalidInput, load_plugin
from dryrig.agents.loader.front_matter import parse_markdown
from support.layouts import HOOKS, MANIFEST, SETTINGS, entry, with_guard, write


@given(st.text("-:#[]{}&*!|>'\"%@?,\\ \t\n\rab1.\x00é", max_size=60))
@settings(max_examples=400)
def test_any_header_gives_a_mapping(text):
    assert isinstance(parse_markdown(f"---\n{text}\n---\n", "a.md").front_matter.data, dict)


KEYS = "name hooks PreToolUse Stop matcher type command args url timeout if mcpServers skills agents commands source"
KEYS += " content permissions deny userConfig dependencies author env statusLine channels plugins"
WORDS = st.sampled_from(
    ["", "command", "http", "./", "./a.md", "./\0.json", "./\ud800", "\ud800", "(", "./" + "a" * 300]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=6,
)
MAPPINGS = st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2)


@given(name=st.sampled_from([MANIFEST, HOOKS, SETTINGS, ".mcp.json"]), data=MAPPINGS, more=MAPPINGS)
@settings(max_examples=300)
def test_any_json_gives_a_plugin_or_a_placed_error(tmp_path_factory, name, data, more):
    data = {"name": "demo", **with_guard({"hooks": [entry() | more]}), **data}
    try:
        plugin = load_plugin(write(tmp_path_factory.mktemp("any"), {name: data}))
    except InvalidInput as error:
        rejected = error
    else:
        assert all(warning.place and warning.isprintable() for warning in plugin.warnings)
        return
    assert name == MANIFEST
    assert rejected.place.line
