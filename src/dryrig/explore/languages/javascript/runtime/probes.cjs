// Switches the instrument on in a process, and makes the probes that rewritten files call. rewriter.py lists them.
"use strict";
const { root, state, observe, cut, hasRoom, emit, flush, ownLine, caller, wrap } = require("./log.cjs");
const comparisons = require("./comparisons.cjs"), documents = require("./documents.cjs");
const system = require("./system.cjs");

const MIRRORED = { "<": ">", ">": "<", "<=": ">=", ">=": "<=" };
const NOT_FOUND = /^Cannot find (?:module|package) ['"]([^'"]+)/;
let isInstalled = false;

function raised(error, fallback) {
  const frames = [...String(error?.stack).matchAll(/^ +at (?:.*? \(|async )?(.+?):(\d+):\d+\)?$/gm)];
  const at = frames.map(([, name, line]) => ownLine(name, Number(line))).find(Boolean) ?? fallback;
  const isError = typeof error === "object" && error !== null;
  const message = cut(String(isError ? (error.message ?? "") : error));
  emit("raised", at, { name: isError ? cut(String(error.name ?? "Error")) : "Error", message });
  const missing = NOT_FOUND.exec(message);
  // A failed require has its own step, and a failed import statement has only this error.
  if (missing && error.code === "ERR_MODULE_NOT_FOUND") system.moduleLoaded(at, missing[1], root + at[0], false);
}

// `main` is the absolute path of the hook's own script that the process starts with, or "" for an inline program.
function install(main) {
  if (isInstalled) return;
  isInstalled = true;
  const start = main ? [main.slice(root.length), 0] : main === "" ? ["", 0] : null;
  observe(() => {
    documents.install();
    comparisons.install(main === "");
    system.install(main === "", documents.followParsed);
    if (main) system.moduleLoaded(["", 0], main, main, true);
  });
  wrap(process, "exit", ([status]) => {
    const at = caller("packages");
    emit("exited", at, { status: Number(status ?? process.exitCode ?? 0) & 255 });
    state.decided ??= at;
  });
  process.on("uncaughtExceptionMonitor", (error) => observe(() => raised(error, state.at ?? start)));
  process.on("exit", () => observe(() => {
    state.exiting = true;
    emit("ended", state.decided ?? state.at ?? (main === "" ? start : null));
    flush();
  }));
}

function probesFor(file, bundled) {
  install();
  state.bundled.set(file, bundled);
  observe(system.watchPrograms);
  const lines = [], reached = [], lefts = [];
  const lineAt = (line) => (lines[line] ??= [file, line]);
  let imported;
  const statement = (line) => {
    // An endless loop never gets back to the event loop, which writes the log.
    if (++state.statements % 100000 === 0) observe(flush);
    state.at = lineAt(line);
    if (!reached[line]) observe(() => emit("reached", state.at));
    reached[line] = true;
  };
  // Returns a probe that records something about a value, and gives the value back.
  const test = (record) => (value, line, first, second, third) => {
    if (hasRoom("compared", lineAt(line))) observe(() => record(lineAt(line), value, first, second, third));
    return value;
  };
  const caught = (error, line) => observe(() => raised(error, state.at ?? [file, line]));
  return {
    statement,
    decision(line) {
      statement(line);
      state.decided = state.at;
    },
    left: (value, slot) => (lefts[slot] = value),
    right: test((at, value, slot, sign, isSubject) => {
      if (isSubject) comparisons.operator(at, MIRRORED[sign] ?? sign, value, lefts[slot]);
      else comparisons.operator(at, sign, lefts[slot], value);
    }),
    truthy: test((at, value) => comparisons.compared(at, "truthy", value, "", Boolean(value))),
    cases: test(comparisons.member),
    key: test(comparisons.key),
    exec: test((at, value, pattern) => pattern instanceof RegExp && comparisons.regex(at, value, pattern)),
    argument(value, line, isLiteral) {
      comparisons.expect(lineAt(line), value, isLiteral);
      return value;
    },
    fallback: documents.followDefault,
    status(value, line) {
      observe(() => emit("exited", [file, line], { status: Number(value ?? 0) & 255 }));
      return value;
    },
    caught,
    handler(handle, line) {
      return typeof handle === "function" ? (error) => (caught(error, line), handle(error)) : handle;
    },
    specifier: (name) => (imported = name),
    imported(promise, line) {
      const name = imported, at = [file, line];
      const loaded = (found) => observe(() => system.moduleLoaded(at, String(name), root + file, found));
      return promise.then(
        (module) => (loaded(true), observe(system.watchPrograms), module),
        (error) => {
          // If what is missing is something that the module imports, the error names another importer.
          const message = observe(() => String(error.message)) ?? "";
          loaded(!(NOT_FOUND.test(message) && message.includes(root + file)));
          throw error;
        },
      );
    },
  };
}

module.exports = { install, probesFor };
