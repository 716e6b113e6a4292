import itertools

import pytest

from dryrig.core.typos import MAX_EDITS, edit_distance, is_same_name, near_miss, nearest, unknown


def one_edit_from(word):
    for index in range(len(word) + 1):
        before, after = word[:index], word[index:]
        yield from (before + after[1:], before + after[1:2] + after[:1] + after[2:])
        yield from (before + letter + rest for letter in "as" for rest in (after, after[1:]))


@pytest.mark.parametrize("word", ["assess", "messages", "aab"])
def test_every_single_edit_has_a_distance_of_one_even_beside_repeated_letters(word):
    assert {edit_distance(word, typo) for typo in one_edit_from(word) if typo != word} == {1}


def test_the_distance_is_symmetric_and_stops_just_past_the_limit():
    words = ["", "route", "ruote", "rout", "rotes", "router_v2"]
    assert all(edit_distance(a, b) == edit_distance(b, a) for a, b in itertools.combinations(words, 2))
    assert [edit_distance("route", word) for word in words] == [MAX_EDITS + 1, 0, 1, 1, 2, MAX_EDITS + 1]


@pytest.mark.parametrize("name", ["contact_crad", "ContactCard", "contacts", "data-contact", "crm.contact"])
def test_case_separators_namespaces_plurals_and_typos_make_no_other_name(name):
    assert near_miss(name, ["company_card", name, "contact_card"]) == "contact_card"


@pytest.mark.parametrize("pair", [("get_order", "set_order"), ("lock", "unlock"), ("api_v1", "api_v2"), ("", "a")])
def test_opposites_and_versions_are_other_names(pair):
    assert not is_same_name(*pair)


def test_an_unknown_name_gets_a_suggestion_or_the_whole_list():
    assert (
        unknown("key", "allowedTool", ["allowed_tools"]) == "unknown key 'allowedTool'; did you mean 'allowed_tools'?"
    )
    assert unknown("key", "zzz", ["b", "a"]) == "unknown key 'zzz'; valid: a, b"
    assert nearest("tool", ["tools"], cutoff=0.95) is None
