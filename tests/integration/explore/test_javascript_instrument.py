"""Runs JavaScript hooks plain and instrumented."""

import json
import os

import pytest

from dryrig import load_plugin
from dryrig.agents.sources import resolve_source
from dryrig.explore.observation import (
    Compared,
    Ended,
    Exited,
    FieldRead,
    FileUsed,
    InputRead,
    Line,
    ModuleLoaded,
    Printed,
    ProgramUsed,
    Raised,
    VariableRead,
)
from dryrig.explore.runner import Runner
from dryrig.explore.scenario import Scenario
from dryrig.explore.sources import Sources
from support.exploring import runner_for

pytestmark = [pytest.mark.needs("node"), pytest.mark.sandbox]

BASH = Scenario(event={"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "git status"}})
READ_EVENT = 'const event = JSON.parse(require("fs").readFileSync(0, "utf8"));'


def traced(folder, code, name="hook.cjs", files=None, command=None, scenario=BASH, sandboxed=True, spaced=False):
    """Return what the hook did, having checked that it behaves as it does without the instrument."""
    command = command or f'node "${{CLAUDE_PLUGIN_ROOT}}/{name}"'
    runner = runner_for(folder, command, {name: code, **(files or {})}, sandboxed=sandboxed)
    plain, run = runner.run(scenario, spaced=spaced), runner.run(scenario, traced=True, spaced=spaced)
    for field in ("exit_code", "stdout", "stderr"):
        assert getattr(run.firing, field) == getattr(plain.firing, field)
    run.scripts = {script.path: script for script in runner.scripts}
    return run


def comparisons(run):
    return {(step.operator, step.subject, step.pattern, step.matched) for step in run.observation.of(Compared)}


def fields(run, document=""):
    return {(".".join(step.path), step.found) for step in run.observation.of(FieldRead) if step.document == document}


@pytest.mark.parametrize(("sandboxed", "spaced"), [(True, False), (True, True), (False, False)])
def test_a_quiet_hook_shows_where_it_left_and_what_it_waited_for(tmp_path, sandboxed, spaced):
    code = f"""{READ_EVENT}
    function main() {{
      if (event.tool_name !== "Write")
        return;
      console.log("checked");
    }}
    main();
    process.exit(0);
    """
    run = traced(tmp_path, code, sandboxed=sandboxed, spaced=spaced)
    assert {line.number for line in run.observation.lines if line.file == "hook.cjs"} == {1, 3, 4, 7, 8}
    assert run.scripts["hook.cjs"].statements == {1, 3, 4, 5, 7, 8}
    assert Ended(at=Line("hook.cjs", 4)) in run.observation.steps
    assert Compared("equals", "Bash", "Write", False, at=Line("hook.cjs", 3)) in run.observation.steps
    assert FieldRead(("tool_name",), True, at=Line("hook.cjs", 3)) in run.observation.steps
    assert InputRead(False, at=Line("hook.cjs", 1)) in run.observation.steps


def test_every_kind_of_test_is_recorded_with_its_values(tmp_path):
    code = rf"""{READ_EVENT}
    const command = event.tool_input.command, LIMIT = 500, handlers = {{ Edit: 1 }};
    "Read" == event.tool_name;
    switch (event.tool_name) {{ case "Bash": break; case "Glob": break; case "Gr" + "ep": }}
    command?.includes("--force"), command.startsWith("git"), command.endsWith(".env"), command.indexOf("sudo");
    [/rm\s+-rf$/i].some((pattern) => pattern.test(command));
    command.match(new RegExp("^(?<verb>" + "push)")), command.replace(/secret/g, ""), /drop/.exec(command);
    ["Task"].includes(event.tool_name), new Set(["Skill"]).has(event.tool_name), handlers[event.tool_name];
    event.tool_name in {{ WebFetch: 1 }}, command.split(" ").includes("-f");
    command.length > LIMIT, 3 >= command.length;
    if (event.stop_hook_active) {{}}
    ({{ isMatch() {{}} }}).isMatch(command, ["**/*.pem"]);
    """
    assert comparisons(traced(tmp_path, code)) >= {
        *(("equals", "Bash", name, False) for name in ("Read", "Glob", "Task", "Skill", "Edit", "WebFetch")),
        ("equals", "Bash", "Bash", True),
        ("contains", "git status", "--force", False),
        ("contains", "git status", "sudo", False),
        ("prefix", "git status", "git", True),
        ("suffix", "git status", ".env", False),
        ("equals", "status", "-f", False),
        ("greater", "10", "500", False),
        ("greater", "10", "3", True),
        ("truthy", "", "", False),
        ("glob", "git status", "**/*.pem", None),
        *(("regex", "git status", text, False) for text in (r"(?i)rm\s+\-rf\Z", "^(?P<verb>push)", "secret", "drop")),
    }


def test_fields_are_followed_however_they_are_reached(tmp_path):
    code = f"""{READ_EVENT}
    const {{ tool_input: {{ command, cmd }}, toolName }} = event;
    const read = (input) => input?.file_path;
    read(event.tool_input);
    (event.tool_response || {{}}).stdout;
    "agent_id" in event, event.tool_name.text;
    JSON.stringify(event), {{ ...event }}, Object.entries(event), Promise.resolve(event);
    JSON.parse('{{"rules": [{{"on": 1}}]}}').rules.map((rule) => rule.pattern);
    """
    run = traced(tmp_path, code)
    missing = ("tool_input.cmd", "toolName", "tool_input.file_path", "tool_response", "tool_response.stdout")
    assert fields(run) == {
        *((name, True) for name in ("tool_input", "tool_input.command", "tool_name")),
        *((name, False) for name in (*missing, "agent_id", "tool_name.text")),
    }
    assert fields(run, '{"rules": [{"on": 1}]}') == {("rules", True), ("rules.0", True), ("rules.0.pattern", False)}
    assert [step.holder for step in run.observation.of(FieldRead) if step.path[-1] == "text"] == ["string"]


def test_an_es_module_shows_what_it_asks_of_its_surroundings(tmp_path):
    code = """import { existsSync, readdir } from "node:fs";
    import { readFile, writeFile } from "fs/promises";
    import { exec, execFileSync } from "child_process";
    import { promisify } from "util";
    for await (const chunk of process.stdin);
    const { STRICT } = process.env, copy = { ...process.env };
    existsSync(".flag"), readdir("notes", () => {});
    await readFile("rules.json").catch(() => {});
    await writeFile("out.txt", "text");
    try { execFileSync("no-such-linter", ["--fix"]); } catch {}
    await promisify(exec)("echo said; echo hidden >&2");
    await import("no-such-package").catch(() => {});
    console.error("done");
    process.exitCode = 2;
    """
    seen = traced(tmp_path, code, "hook.mjs").observation

    def own(kind):
        return [step for step in seen.of(kind) if step.at.file == "hook.mjs"]

    assert [(step.name, step.found, step.at.number) for step in own(VariableRead)] == [("STRICT", False, 6)]
    assert [(step.path, step.use, step.found, step.at.number) for step in own(FileUsed)] == [
        ("/project/.flag", "test", False, 7),
        ("/project/notes", "list", False, 7),
        ("/project/rules.json", "read", False, 8),
        ("/project/out.txt", "write", False, 9),
    ]
    assert [(step.argv[0], step.found, step.exit_code, step.stderr) for step in own(ProgramUsed)] == [
        ("no-such-linter", False, None, None),
        ("echo", True, None, "hidden\n"),
    ]
    assert [(step.name, step.found) for step in own(ModuleLoaded)] == [("no-such-package", False)]
    assert [step.at.number for step in own(Raised)] == [8, 10, 12]
    assert own(InputRead) == [InputRead(False, at=Line("hook.mjs", 5))]
    assert own(Printed) == [Printed("done\n", "stderr", at=Line("hook.mjs", 13))]
    assert own(Exited) == [Exited(2, at=Line("hook.mjs", 14))]


def test_hidden_errors_are_recorded_where_they_arose(tmp_path):
    code = f"""{READ_EVENT}
    const check = () => event.params.command;
    try {{ check(); }} catch ({{ message }}) {{ console.log(message); }}
    try {{ require("./gone"); }} catch {{}}
    try {{ JSON.parse(require("fs").readFileSync(0, "utf8")); }} catch (error) {{}}
    """
    run = traced(tmp_path, code)
    raised = [(step.name, step.at.number) for step in run.observation.of(Raised)]
    assert raised == [("TypeError", 2), ("Error", 4), ("SyntaxError", 5)]
    assert ModuleLoaded(f"{run.root}/gone", False, at=Line("hook.cjs", 4)) in run.observation.steps
    assert InputRead(True, at=Line("hook.cjs", 5)) in run.observation.steps


def test_a_dispatcher_is_followed_to_a_script_that_it_names_at_run_time(tmp_path):
    code = 'require("child_process").spawnSync(process.execPath, [`${__dirname}/${"a"}.m${"js"}`], {stdio: "inherit"})'
    files = {
        "a.mjs": 'await import(new URL("./dist/" + "b" + ".m" + "js", import.meta.url));',
        "dist/b.mjs": 'import "./c.mjs";',
        "dist/c.mjs": 'if (process.argv.length === 9) console.log("never");',
    }
    run = traced(tmp_path, code, files=files)
    assert Line("dist/c.mjs", 1) in run.observation.lines


def test_a_command_line_is_recorded_as_the_program_that_it_starts(tmp_path):
    code = """const { execSync } = require("child_process");
    const lines = ['no-such-gh pr "a b" 2>&1 | cat', "command -v no-such-ruff", "ls gone", "cd . && nope"];
    for (const line of [...lines, `bash "${__dirname}/guard` + '.sh"']) {
      try { execSync(line, { stdio: "ignore" }); } catch (error) { console.log(error.message, error.stderr); }
    }"""
    run = traced(tmp_path, code, files={"guard.sh": "true"})
    steps = [step for step in run.observation.of(ProgramUsed) if step.at.file == "hook.cjs"]
    assert [(step.argv, step.found, step.is_lookup) for step in steps[:4]] == [
        (("no-such-gh", "pr", "a b"), False, False),
        (("no-such-ruff",), False, True),
        (("ls", "gone"), True, False),
        (("/bin/sh", "-c", "cd . && nope"), True, False),
    ]
    assert "gone" in steps[2].stderr
    assert [bool(step.exit_code) for step in steps[:4]] == [False, False, True, True]
    assert Line("guard.sh", 1) in run.observation.lines


def test_an_inline_program_gives_its_steps(tmp_path):
    program = f'{READ_EVENT} /^rm /.test(event.tool_input.cmd); process.env.MODE; fs.existsSync("x")'
    program += '; new Set(["Edit"]).has(event.tool_name)'
    run = traced(tmp_path, "", command=f"node -e '{program}'")
    assert fields(run) == {("tool_input", True), ("tool_input.cmd", False), ("tool_name", True)}
    assert comparisons(run) == {("regex", "", r"^rm\ ", False), ("equals", "Bash", "Edit", False)}
    assert "MODE" in [step.name for step in run.observation.of(VariableRead)]
    assert "/project/x" in [step.path for step in run.observation.of(FileUsed)]


def test_packages_in_a_bundle_are_not_the_hook_s_own_code(tmp_path):
    code = f"""// node_modules/colors/index.js
    function paint(text) {{ return process.env.NO_COLOR || text === "plain" ? text : "*" + text; }}
    // src/hook.ts
    {READ_EVENT}
    if (event.tool_name === "Bash") console.log(paint("hello"));
    """
    run = traced(tmp_path, code)
    assert run.firing.stdout == "*hello\n"
    assert {step.at.number for step in run.observation.steps if step.at.file == "hook.cjs"} == {4, 5}


def test_a_long_loop_gives_a_short_log(tmp_path):
    code = """for (let i = 0; i < 20000; i++) {
      JSON.parse(`{"n": ${i}}`).n === "x".repeat(i) || require("fs").existsSync(`f${i}`);
    }"""
    steps = traced(tmp_path, code).observation.steps
    assert 200 < len(steps) < 1000


# Each prints something that a careless rewrite would change.
DELICATE = [
    "console.log((function () { 'use strict'; return this })(), require.main === module, new Error().stack.length > 0)",
    "const o = { n: 1, has(x) { return this.n + x }, test: (x) => x }; console.log(o.has(1), o.test(2), o?.no?.has(1))",
    "let a = 1\nlet b = a\n++b\nconsole.log(a, b)\n;[1].forEach((x) => console.log(x))",
    "function f(x) {\n if (x) return // why\n else if (x) return /* so */ 5\n return\n 7\n}\nconsole.log(f(1), f(0))",
    "const say = (x) => (console.log(x), x); say(0) && say(1); say(2) < say(3) || say(4); say(null) ?? say(5)",
    "console.log(early()); function early() { return typeof late } var late = 1",
    "outer: for (const i of [1, 2]) for (;;) { if (i > 1) break outer; console.log(i); continue outer }",
    "function g(x){switch(x){case'a':case 1:return'a'===x;default:do x--;while(x>5);return!x}}console.log(g('a'),g(9))",
    "const r = /a/g; console.log(r.test('aa'), r.lastIndex, r.exec('aa').index, r.test('aa'), 'aa'.replace(r, '$&b'))",
    "let n = 0; const o = { get v() { return ++n }, valueOf: () => ++n }; o.v === 1; o < 5; o.v || 0; console.log(n)",
    'const d = JSON.parse(\'{"a": {"b": [2, 1]}}\'); d.a.b.sort(); console.log(d, structuredClone({ d }), d.a === d.a)',
    "const d = JSON.parse('{\"a\": {}}'), a = d.a, c = []; d.c = c; Object.freeze(d); console.log(d.a===a, d.c===c)",
    "try { const command = 5; command.includes('x') } catch (error) { console.log(error.message) }",
    "class A { #p; static is(o) { return #p in o } }; class B extends A { constructor() { super() } }\n"
    "console.log(A.is(new B()), [1].includes(...[1]), 'é😀'.includes('😀'), '😀'[0] === 'x')",
    "Promise.reject(1).catch(null).catch((x) => console.log(x)); Promise.resolve().then(() => console.log('first'))",
    "process.env.N = 5; delete process.env.HOME; console.log(typeof process.env.N, 'HOME' in process.env)",
    "if (true) console.log('crlf')\r\nelse console.log('no')\r\nconsole.log(`a\r\nb`) // no line break at the end",
    "require('child_process').spawnSync(process.execPath, process.argv[2] ? ['-v'] : [__filename, 'child'],\n"
    "  { env: {}, stdio: 'inherit' })",
]


@pytest.mark.parametrize("code", DELICATE)
def test_the_rewritten_hook_behaves_as_the_plain_one(tmp_path, code):
    run = traced(tmp_path, f"#!/usr/bin/env node\n{code}", command='"${CLAUDE_PLUGIN_ROOT}/hook.cjs"')
    assert run.firing.exit_code == 0
    assert run.firing.stdout
    assert Line("hook.cjs", 2) in run.observation.lines or code.startswith("function")


def test_a_cycle_of_imports_can_call_a_function_before_its_file_has_run(tmp_path):
    code = 'import "./other.mjs";\nexport function name() { return import.meta.url.split("/").pop(); }'
    other = 'import { name } from "./hook.mjs";\nconsole.log(name());'
    run = traced(tmp_path, code, "hook.mjs", {"other.mjs": other})
    assert run.firing.stdout == "hook.mjs\n"
    assert Line("hook.mjs", 2) in run.observation.lines


def test_a_script_with_a_syntax_error_is_left_as_it_is(tmp_path):
    run = traced(tmp_path, "if (a === {\n")
    assert "SyntaxError" in run.firing.stderr
    assert not run.scripts["hook.cjs"].statements


def test_a_hook_that_hangs_has_its_steps_when_it_is_killed(tmp_path):
    code = 'const killer = require("child_process").spawn("sh", ["-c", "read go; kill -9 $PPID"]);\n'
    code += 'setTimeout(() => killer.stdin.end("go\\n"), 50);\nsetInterval(() => {}, 1000);'
    assert Line("hook.cjs", 3) in traced(tmp_path, code).observation.lines


def test_a_saved_event_is_not_taken_for_the_one_that_was_sent(tmp_path):
    code = f'JSON.parse(require("fs").readFileSync(__dirname + "/last.json", "utf8")).old; {READ_EVENT} event.new;'
    run = traced(tmp_path, code, files={"last.json": '{"hook_event_name": "Stop"}'})
    assert fields(run) == {("new", False)}


def test_a_hook_of_a_project_is_traced(tmp_path):
    hook = {"type": "command", "command": 'node "$CLAUDE_PROJECT_DIR/.claude/guard.js"'}
    (tmp_path / ".claude").mkdir()
    (tmp_path / ".claude/settings.json").write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))
    (tmp_path / ".claude/guard.js").write_text(f"{READ_EVENT}\nif (event.tool_name === 'Bash') process.exit(2);")
    project = load_plugin(tmp_path)
    run = Runner(project, project.hooks[0], Sources(tmp_path), sandboxed=True).run(BASH, traced=True, spaced=True)
    assert run.firing.exit_code == 2
    assert Exited(2, at=Line(".claude/guard.js", 2)) in run.observation.steps


@pytest.mark.needs("npm")
def test_typescript_is_traced_under_bun(tmp_path):
    package = resolve_source(f"npm:@oven/bun-linux-{'x64' if os.uname().machine == 'x86_64' else 'aarch64'}@1.5.0")
    code = """import { existsSync } from "node:fs";
    import { isBanned } from "./rules.js";
    enum Tool { Write = "Write" }
    const event = (await Bun.stdin.json()) as { tool_name: string; cmd?: string };
    if (event.tool_name === Tool.Write || isBanned(event.cmd!) || existsSync(".flag")) process.exit(2);
    console.log(import.meta.main);
    """
    files = {"rules.ts": "export const isBanned = (text = ''): boolean => {\n  return /^rm/.test(text);\n};"}
    command = f'"{package}/bin/bun" "${{CLAUDE_PLUGIN_ROOT}}/hook.ts"'
    run = traced(tmp_path, code, "hook.ts", files, command, sandboxed=False)
    assert fields(run) == {("tool_name", True), ("cmd", False)}
    assert Compared("regex", "", "^rm", False, at=Line("rules.ts", 2)) in run.observation.steps
    assert [step.at for step in run.observation.of(FileUsed)] == [Line("hook.ts", 5)]
    assert Printed("true\n", at=Line("hook.ts", 6)) in run.observation.steps
