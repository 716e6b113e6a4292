// Records the tests that the hook makes. It never calls the hook's code: only plain values become text.
"use strict";
const { state, observe, cut, hasRoom, emit, isCalledInline } = require("./log.cjs");
const { unwrap, isFollowed } = require("./documents.cjs");

const MAX_MEMBERS = 200;
const INLINE_LINE = ["", 0], INLINE_REPEATS = 1000; // All of an inline program counts as one line.
const { exec } = RegExp.prototype;
let expected = null; // The line and the first argument of the call that a rewritten file is about to make.

// Returns a value as the log has it, or undefined for one that no input can be.
function text(value) {
  if (value === null || value === undefined) return "";
  return typeof value === "object" || typeof value === "function" ? undefined : cut(String(value));
}

function compared(at, operator, value, other, matched) {
  const subject = text(value), pattern = text(other);
  if (subject !== undefined && pattern !== undefined) emit("compared", at, { operator, subject, pattern, matched });
}

function member(at, value, members) {
  let count = 0;
  for (const item of members) {
    if (++count > MAX_MEMBERS || !hasRoom("member", at, 5 * MAX_MEMBERS)) break;
    compared(at, "equals", value, item, value === item);
  }
}

function key(at, name, table) {
  // A document records its own fields.
  if (typeof name === "string" && !isFollowed(table) && table !== process.env) member(at, name, Object.keys(table));
}

function regex(at, value, given) {
  const { source, flags } = given instanceof RegExp ? given : new RegExp(given), subject = text(value);
  if (subject === undefined) return;
  // A copy, since a test moves the lastIndex of the hook's own.
  const matched = exec.call(new RegExp(source, flags.replace(/[gy]/g, "")), String(value)) !== null;
  emit("compared", at, { operator: "regex", subject, pattern: `${flags}/${source}`, matched }, "js");
}

function operator(at, sign, left, right) {
  if (sign === "in") return key(at, left, right);
  if (sign === "glob") return [unwrap(right)].flat().forEach((pattern) => compared(at, "glob", left, pattern, null));
  if ([left, right].some((value) => typeof value === "object" && value !== null)) return undefined;
  if (sign[0] === "=" || sign[0] === "!") {
    const matched = sign.length === 2 ? left == right : left === right;
    if (right === null || right === undefined) return compared(at, "truthy", left, "", !matched);
    return compared(at, "equals", left, right, matched);
  }
  // The log has only strict orders, and a >= b is the opposite of a < b.
  if (sign === "<" || sign === ">=") return compared(at, "less", left, right, left < right);
  return compared(at, "greater", left, right, left > right);
}

const substring = (name, holds) => (at, value, part) =>
  typeof part === "string" && compared(at, name, value, part, holds(value, part));
const contains = substring("contains", (value, part) => value.includes(part));
const regexOrText = (at, value, part) => (part instanceof RegExp ? regex : contains)(at, value, part);

function inCollection(at, members, value) {
  if (typeof value !== "string" && typeof value !== "number") return;
  const items = members instanceof Map ? members.keys() : unwrap(members);
  // In `words.includes("--force")` the list is the input.
  if (!expected?.isLiteral || !Array.isArray(members) || !members.length) return member(at, value, items);
  for (const item of items.slice(0, MAX_MEMBERS)) compared(at, "equals", item, value, item === value);
}

const METHODS = [
  [String, { includes: contains, indexOf: contains, lastIndexOf: contains }],
  [String, { match: regex, matchAll: regex, search: regex }],
  [String, { replace: regexOrText, replaceAll: regexOrText, split: regexOrText }],
  [String, { startsWith: substring("prefix", (value, part) => value.startsWith(part)) }],
  [String, { endsWith: substring("suffix", (value, part) => value.endsWith(part)) }],
  [RegExp, { test: (at, pattern, value) => regex(at, value, pattern) }],
  [Array, { includes: inCollection, indexOf: inCollection }],
  [Set, { has: inCollection }],
  [Map, { has: inCollection, get: inCollection }],
];

// Wrapping the built-in methods leaves the hook's calls as they are written, with their optional chains and messages.
function install(isInline) {
  // With exec replaced, every regular expression takes a slow path, so rewritten files record it themselves.
  const slow = isInline ? [[RegExp, { exec: (at, pattern, value) => regex(at, value, pattern) }]] : [];
  for (const [{ prototype }, methods] of [...METHODS, ...slow]) {
    for (const [name, record] of Object.entries(methods)) {
      const original = prototype[name];
      const method = {
        [name](argument) {
          if (!state.busy && (isInline || expected !== null)) {
            observe(() => {
              if (expected && expected.argument === argument) record(expected.at, this, argument);
              else if (isInline && isCalledInline(method) && hasRoom("compared", INLINE_LINE, INLINE_REPEATS)) {
                record(INLINE_LINE, this, argument);
              }
            });
            expected = null;
          }
          return Reflect.apply(original, this, arguments);
        },
      }[name];
      prototype[name] = Object.defineProperty(method, "length", { value: original.length });
    }
  }
}

function expect(at, argument, isLiteral) {
  expected = hasRoom("compared", at) ? { at, argument, isLiteral } : null;
}

module.exports = { install, expect, compared, member, key, regex, operator };
