from dryrig.reports.tables import Table

TABLE = Table(["name", "n"], [["a", 100], ["longer", 2]])


def test_text_columns_are_aligned():
    assert TABLE.text_lines() == ["name      n", "a       100", "longer    2"]
    assert TABLE.text_lines(align="left") == ["name    n", "a       100", "longer  2"]


def test_only_labels_are_truncated_to_fit():
    assert Table(["", "n"], [["x" * 50, 12345]]).text_lines(width=27)[1] == "x" * 17 + "...  12345"


def test_text_cannot_break_a_row_or_control_the_terminal():
    assert Table(["", "n"], [["a\nb", "\x1b[2J"]]).text_lines()[1] == "a b  \\x1b[2J"


def test_markdown():
    assert TABLE.markdown_lines() == ["| name | n |", "|---|--:|", "| a | 100 |", "| longer | 2 |"]
    assert TABLE.markdown_lines(align="left")[1] == "|---|---|"


def test_escaped_labels_cannot_end_their_cell_or_their_code_span():
    head, _, row = Table(["", "<b>"], [["a|b`\n# c", 1]]).escaped().markdown_lines()
    assert (head, row) == ("|  | `<b>` |", "| `` a\u00a6b` # c `` | 1 |")
