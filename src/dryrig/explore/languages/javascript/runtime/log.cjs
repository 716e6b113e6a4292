// Appends steps to the log, and finds the line of the hook's own code that a step belongs to.
"use strict";
const { openSync, writeSync, realpathSync } = require("fs"), { findSourceMap } = require("module");

const MAX_TEXT = 2000, MAX_REPEATS = 200, MAX_BYTES = 2 ** 20, BUFFER_BYTES = 2 ** 14;
const { stringify } = JSON;
const { DRYRIG_TRACE_LOG: logPath, DRYRIG_TRACE_ROOT: givenRoot } = process.env;
const root = `${realpathSync(givenRoot)}/`;
// These are frequent, and no other process acts between them, so they are written in batches.
const BATCHED = new Set(["reached", "compared", "fieldread", "variableread"]);
const ALWAYS = new Set(["reached", "ended", "exited"]);
const INLINE = /(^|\/)\[(eval\d*|stdin)\]$/;

const state = {
  at: null, // The statement that is running, as [file, line].
  decided: null, // The last statement that was a test, or ran because of one.
  statements: 0, // How many have run.
  busy: false, // The instrument itself is running, so its calls are not the hook's.
  exiting: false,
  fileTexts: new Set(), // Saved events that were read from files, and so are not this run's event.
  bundled: new Map(), // For each rewritten file, the ranges of lines that hold other people's packages.
};
const seen = new Set(), repeats = new Map();
let descriptor, buffer = "", size = 0;

// Runs a part of the instrument, which must neither record itself nor fail the hook.
function observe(action) {
  if (state.busy) return undefined;
  state.busy = true;
  try {
    return action();
  } catch {
    return undefined;
  } finally {
    state.busy = false;
  }
}

const cut = (text) => text.slice(0, MAX_TEXT);
const asText = (data) => cut(typeof data === "string" ? data : Buffer.from(data.subarray(0, 8000)).toString());

function isNew(key) {
  return !seen.has(key) && Boolean(seen.add(key));
}

// Counts one more use of a line, and returns whether that is within the limit.
function hasRoom(type, at, limit = MAX_REPEATS) {
  const key = at ? (at.key ??= `${at[0]}:${at[1]}`) : "";
  const counts = repeats.get(key) ?? repeats.set(key, {}).get(key);
  return (counts[type] = (counts[type] ?? 0) + 1) <= limit;
}

// Starts the limits again. In a minified bundle, packages use up a line's share before the hook has read its event.
function renewLimits() {
  repeats.clear();
  size = 0;
}

function emit(type, at, fields, prefix = "") {
  if (!at || (size > MAX_BYTES && !ALWAYS.has(type))) return;
  // Half of a surrogate pair is not valid in the log.
  const json = stringify({ type, at, ...fields }).replace(/(\\\\)|\\ud[89a-f]../g, (_, kept) => kept ?? "\ufffd");
  const record = `\x1e${prefix}${json}\n`;
  if (!isNew(record)) return;
  // A hook that waits for ever is killed, and must have written its steps by then.
  if (!buffer) setImmediate(observe, flush).unref();
  size += record.length;
  buffer += record;
  if (state.exiting || buffer.length > BUFFER_BYTES || !BATCHED.has(type)) flush();
}

function flush() {
  const text = buffer;
  buffer = "";
  if (text) writeSync((descriptor ??= openSync(logPath, "a")), text);
}

// Returns the path from the root of a file of the hook's own, "" for an inline program, and otherwise null.
function ownFile(name) {
  if (INLINE.test(name)) return "";
  const path = name.startsWith("file://") ? decodeURIComponent(name.slice(7).replace(/[?#].*/, "")) : name;
  const relative = path.slice(root.length);
  return path.startsWith(root) && !/(^|\/)node_modules\//.test(relative) ? relative : null;
}

function ownLine(name, line) {
  const file = ownFile(name);
  if (!file) return file === "" ? ["", 0] : null;
  return state.bundled.get(file)?.some(([first, last]) => first <= line && line <= last) ? null : [file, line];
}

// tsx runs a compiled text under the file's name, and its source map leads back to the file's lines.
function lineOf(frame) {
  const name = frame.getFileName(), line = frame.getLineNumber();
  if (process.versions.bun || process.sourceMapsEnabled === false) return line;
  const entry = findSourceMap(name)?.findEntry(line - 1, frame.getColumnNumber() - 1);
  return entry?.originalSource && ownFile(entry.originalSource) === ownFile(name) ? entry.originalLine + 1 : line;
}

function frames(below, limit = 16) {
  const { prepareStackTrace, stackTraceLimit } = Error, holder = {};
  Object.assign(Error, { prepareStackTrace: (_, sites) => sites, stackTraceLimit: limit });
  try {
    Error.captureStackTrace(holder, below);
    return holder.stack;
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

// Returns the own line that made the current call, or null. It may have done so "directly", through "packages", or
// through "anything", which includes Node's own modules.
function caller(through = "directly") {
  for (const frame of frames()) {
    const name = frame.getFileName();
    if (!name || name === "native" || name.startsWith(__dirname) || name === "node:internal/util") continue;
    const at = ownFile(name) !== null && ownLine(name, lineOf(frame));
    if (at) return at;
    if (through === "directly" || (through === "packages" && /^(node|internal|bun):/.test(name))) return null;
  }
  return null;
}

const here = () => caller("anything") ?? state.at;

// Returns whether the current call of a function is written in an inline program.
function isCalledInline(called) {
  return INLINE.test(frames(called, 1)[0].getFileName());
}

// Replaces a method. `watch(args, receiver)` runs first, and may return a function to call with (result, error).
function wrap(holder, name, watch) {
  const original = holder?.[name];
  if (typeof original !== "function") return;
  holder[name] = new Proxy(original, {
    apply(_, receiver, args) {
      const after = observe(() => watch(args, receiver));
      if (typeof after !== "function") return Reflect.apply(original, receiver, args);
      let result;
      try {
        result = Reflect.apply(original, receiver, args);
      } catch (error) {
        observe(() => after(undefined, error));
        throw error;
      }
      observe(() => after(result));
      return result;
    },
  });
}

module.exports = {
  root, givenRoot, logPath, state, observe, cut, asText, isNew, hasRoom, renewLimits, emit, flush,
  ownLine, caller, here, isCalledInline, wrap,
};
