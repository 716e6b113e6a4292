import re

import click
import pytest
from markdown_it import MarkdownIt

from dryrig.changes.result import Gap
from dryrig.reports.diff.markdown import diff_markdown
from dryrig.reports.diff.terminal import diff_report
from dryrig.reports.diff.texts import text_diff
from support.diffs import change, result

HOSTILE = "@team #1 <img src=x> [a](//x.test) ` ``` \n```\n# big\n::error::x ##[group]\x1b[31m\u202e"


def lines(old, new, limit=12):
    return [f"{line.mark} {line.text}" for line in text_diff(old, new, limit)]


def terminal(diff, **options):
    return click.unstyle("\n".join(diff_report(diff, 100, **options)))


def test_a_text_shows_its_changed_lines_with_one_of_context():
    old = "\n".join(f"line {number}" for number in range(30))
    assert lines(old, old.replace("line 5\n", "line five\n").replace("line 20\n", "")) == [
        *("  line 4", "- line 5", "+ line five", "  line 6"),
        *("… 12 unchanged lines", "  line 19", "- line 20", "  line 21"),
    ]


def test_a_long_line_is_cut_around_the_change():
    old, new = lines(*(f"{'start ' * 900}{word}{' end' * 900}" for word in ("never", "always")))
    assert re.fullmatch("- ….{34}start never end.{36}…", old)
    assert re.fullmatch(r"\+ ….{34}start always end.{36}…", new)


def test_folding_keeps_both_sides_and_counts_the_rest():
    old, new = ("\n".join(f"{word}{number}" for number in range(50)) for word in "ab")
    assert lines(old, new, 4) == ["- a0", "- a1", "+ b0", "+ b1", "… 96 more changed lines"]
    assert len(lines(old, new, None)) == 100


@pytest.mark.parametrize(("new", "shown"), [("rule ", "+ rule·"), ("rule\u200b", "+ rule\\u200b"), ("rule\n", "+ ")])
def test_an_invisible_change_is_made_visible(new, shown):
    assert lines("rule", new)[-1] == shown


def test_what_loosens_comes_first_and_one_input_is_one_group():
    guard = {"component": "hook PreToolUse guard.sh", "when": 'Bash "git push"', "line": 3}
    changes = [
        change(old="a\nb", new="a\nc", tokens=(120, 2220)),
        change(**guard, kind="reason", old="not on main", new=""),
        change(**guard, kind="decision", old="deny", new="allow", loosens=True),
    ]
    gap = Gap(file="y.py", lines=(3, 4, 5, 9), side="old", reason="no input reached these changed lines")
    assert terminal(result(changes, [gap])) == (
        """Diff of HEAD and the working folder

Loosens a guard or adds a host

  hook PreToolUse guard.sh  x.sh:3
    when         Bash "git push"
    decision     deny → allow
    reason       not on main → (nothing)

Other changes

  hook Stop x.sh  x.sh
    context      +2,100 tokens (120 → 2,220)
      |   a
      | - b
      | + c

Undecided

  y.py:3-5, 9 (old version): no input reached these changed lines

1 file differs. 4 runs in the sandbox, for claude, in 5 ms.
3 changes, 1 loosens a guard or adds a host, 1 undecided"""
    )


def test_no_change_says_what_was_compared():
    report = terminal(result(changed_files=["README.md", "x.sh"], inert_files=["README.md"]))
    assert report.splitlines()[2:] == [
        "2 files differ, of which 1 cannot reach the agent. 4 runs in the sandbox, for claude, in 5 ms.",
        "Compared, with the same behaviour: x.sh",
        "Used by nothing that loads: README.md",
        "No change in behaviour",
    ]


def test_a_long_report_is_folded_but_names_all_that_loosens():
    many = result(change(component=f"hook {number};", loosens=number < 60) for number in range(200))
    folded = terminal(many)
    assert [number for number in range(200) if f"hook {number};" in folded] == list(range(105))
    assert "and 95 more changes" in folded
    assert "--verbose" in folded
    assert "hook 199;" in terminal(many, verbose=True)


def hostile():
    texts = dict.fromkeys(("component", "file", "when", "plugin"), HOSTILE)
    changes = [change(**texts, new=text, others=(HOSTILE,)) for text in (HOSTILE, "@team <b>`", f"x\n{HOSTILE}")]
    many = [change(**texts | {"when": f"{number}{HOSTILE}"}) for number in range(40)]
    gaps = [Gap(file=HOSTILE, reason=HOSTILE)]
    return result([*changes, *many], gaps, old=HOSTILE, changed_files=[HOSTILE], inert_files=[HOSTILE])


def test_a_source_controls_neither_the_terminal_nor_a_ci_runner():
    report = "\n".join(diff_report(hostile(), 40, verbose=True))
    assert "\x1b[31m\u202e" not in report
    assert not re.search(r"(?m)^\s*::|##\[|\u202e", click.unstyle(report))


def test_markdown_has_the_text_of_a_source_only_as_code():
    tokens = MarkdownIt().parse(diff_markdown(hostile()))
    tokens += [child for token in tokens for child in token.children or ()]
    assert {token.type for token in tokens if "@team" in token.content} == {"inline", "code_inline", "fence"}
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "link_open", "image"}
    assert sum(token.tag == "h1" for token in tokens) == 2


def test_markdown_fits_a_comment_and_counts_what_it_leaves_out():
    text = "\n".join(f"{number} {'長' * 900}" for number in range(50))
    changes = [change(component=f"skill {number:04}{'長' * 50}", new=text) for number in range(2000)]
    gaps = [Gap(file="長" * 500, reason="長" * 500)] * 500
    report = diff_markdown(result([*changes, change(component="the guard", loosens=True)], gaps))
    assert len(report.encode()) <= 60_000
    assert report.index("the guard") < report.index("skill 0000") < report.index("## Undecided")
    left_out = int(re.search(r"And ([\d,]+) more changes", report)[1].replace(",", ""))
    assert report.count("`skill ") + left_out == 2000
