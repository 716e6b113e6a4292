"""Parses and rewrites JavaScript and TypeScript, without running them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dryrig.explore.languages.javascript.language import JavaScript
from dryrig.explore.script import Constant


def parse(text, path="hook.js"):
    return JavaScript().parse(path, text)


@pytest.mark.parametrize(
    ("path", "first_line", "is_claimed"),
    [
        ("a.mts", "", True),
        ("run", "#!/usr/bin/env -S npx tsx", True),
        ("run", "#!/bin/sh", False),
        ("a.json", "", False),
    ],
)
def test_a_file_is_known_by_its_name_or_its_shebang(path, first_line, is_claimed):
    assert JavaScript().claims(path, first_line) == is_claimed


def test_constants_have_their_values_and_leave_out_imports_and_comments():
    script = parse(r"""import fs from "fs"; // "comment"
    if (typeof name === "string" && name === 'a\tb\u{1F600}\ud83d\ude00') say(`one ${name} two`);
    const banned = ["rm", /^sudo$/i, new RegExp("a\\d")];""")
    assert script.constants == (
        Constant(2, "a\tb😀😀", "text", True),
        Constant(2, "one "),
        Constant(2, " two"),
        Constant(3, "rm", "text", True),
        Constant(3, r"(?i)^sudo\Z", "regex", True),
        Constant(3, r"a\d", "regex", True),
    )


def test_references_are_imports_and_the_scripts_that_a_file_can_start():
    imports = 'import "./a.js"; import type { T } from "./types"; require("../b"); const kept = "vite.config.js";'
    found = set(parse(imports, "hook.ts").references)
    assert found >= {"./a.js", "./a.ts", "../b.js", "../b/index.js"}
    assert not found & {"vite.config.js", "./types.ts"}
    starts = 'require("child_process").spawn("bash", [join(__dirname, "lib", "guard.sh"), `${root}/bin/c.py`])'
    assert set(parse(starts).references) >= {"lib/guard.sh", "bin/c.py"}


def test_exits_and_conditions():
    script = parse("""function main() {
      if (a &&
          b) {
        process.exit(2);
      } else process.exitCode = 1;
      items.sort(() => { return 5; });
      switch (c) {
        case "x":
          return 3;
      }
      process.exit(status);
    }""")
    assert script.exits == {4: 2, 5: 1, 9: 3}
    assert script.conditions == {4: range(2, 4), 5: range(2, 4), 9: range(8, 9)}


def test_only_what_runs_is_a_statement():
    text = """"use strict";
    import fs from "fs";
    interface A { b: "c" }
    declare module "m" {
      const d: number;
    }
    export function f(): void;
    export function f(e?: A) {
      return e;
    }
    export { fs };
    export const g = 1;"""
    assert parse(text, "hook.ts").statements == {9, 12}


@pytest.mark.parametrize("text", ["if (a === {", "say('caf\ufffd')"])
def test_a_file_that_cannot_be_written_back_is_not_rewritten(text):
    script = parse(text)
    assert JavaScript().rewrite(script) is None
    assert not script.statements


_PIECES = "if ( ) { } a 'b' `${ ` /c/ === || ! ? : ; , . [ ] => import switch case catch try else return \n // \\ é"


@settings(max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(_PIECES.split(" ")), max_size=12), st.sampled_from(["a.js", "a.ts"]))
def test_any_text_is_parsed_and_keeps_its_lines(pieces, path):
    text = " ".join(pieces)
    rewritten = JavaScript().rewrite(parse(text, path))
    assert rewritten is None or rewritten.count("\n") == text.count("\n") + 2
