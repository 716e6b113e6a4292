"""Properties of masking, on generated text."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.core.secrets.redactor import Redactor
from dryrig.core.text import shorten
from support.secrets import FORMS, SECRET, SECRET_NAMES


@settings(max_examples=300)
@given(st.sampled_from(SECRET_NAMES), st.sampled_from(FORMS), st.integers(0, 150), st.integers(0, 150))
def test_no_cut_uncovers_a_secret(name, form, before, after):
    text = f"{'x' * before} {form.format(name=name, value=SECRET)} {'y' * after}"
    shown = Redactor().text(shorten(text, 80))
    assert not any(SECRET[at : at + 3] in shown for at in range(len(SECRET) - 2))


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from(["token", "--pass", "PWD", "n", "=", ":", " ", "\t", "\n", '"', "'", "\\", ";", SECRET]))
)
def test_the_quick_scan_misses_nothing_and_a_mask_keeps_the_length(pieces):
    text = "".join(pieces)
    hidden = Redactor().text(text)
    assert (json.loads(Redactor().encode(text)), len(hidden)) == (hidden, len(text))
