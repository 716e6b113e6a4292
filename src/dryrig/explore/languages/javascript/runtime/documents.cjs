// Follows the fields of parsed JSON documents, by giving the hook proxies in their place.
"use strict";
const { state, observe, cut, isNew, hasRoom, renewLimits, emit, caller, wrap } = require("./log.cjs");

const MAX_DOCUMENT = 200, MAX_DEPTH = 12;
// The language asks any object for these.
const PROTOCOL = new Set(["then", "toJSON"]);
const { stringify, parse } = JSON;
const proxies = new WeakMap(), targets = new WeakMap();
const strings = new Map(); // The event's texts that were read, with their paths.
let event, lastMiss, listed, serializing = 0;

const isObject = (value) => typeof value === "object" && value !== null;
const unwrap = (value) => targets.get(value) ?? value;

function record(document, path, found, holder) {
  // The stack is slow to get, so repeats are left out first.
  if (document && !hasRoom("fieldread", state.at)) return;
  if (!isNew(`${state.at} ${found} ${path} ${document}`)) return;
  emit("fieldread", caller(found ? "packages" : "directly"), { path: path.map(cut), found, document, holder });
}

function follow(value, document, path) {
  if (!isObject(value) || targets.has(value) || path.length > MAX_DEPTH) return value;
  if (proxies.has(value)) return proxies.get(value);
  const isList = Array.isArray(value), written = new Set();
  const pathTo = (key) => [...path, isList && /^\d+$/.test(key) ? "0" : key];
  const asked = (key) => {
    const found = Object.hasOwn(value, key);
    if (typeof key !== "string" || serializing || written.has(key)) return;
    if (found ? isList && key === "length" : key in value || PROTOCOL.has(key)) return;
    // Reading past the end is how a loop over a list ends.
    if (!found && isList && value.length && /^-?\d+$/.test(key)) return;
    if (!found) lastMiss = { document, path: pathTo(key), statement: state.statements };
    record(document, pathTo(key), found, isList ? "list" : "object");
  };
  const proxy = new Proxy(value, {
    get(_, key) {
      const child = value[key], own = Object.getOwnPropertyDescriptor(value, key);
      // A spread or Object.entries looks at a key and then gets it, which is not asking for that field.
      const isListed = listed?.[0] === value && listed[1] === key && listed[2] === state.statements;
      if (!isListed) observe(() => asked(key));
      listed = undefined;
      // A proxy must give a frozen object's own values.
      if (!own?.writable || written.has(key) || typeof key !== "string") return child;
      if (!document && typeof child === "string") strings.set(child, pathTo(key));
      return follow(child, document, pathTo(key));
    },
    has(_, key) {
      observe(() => asked(key));
      return key in value;
    },
    getOwnPropertyDescriptor(_, key) {
      listed = [value, key, state.statements];
      if (!Object.hasOwn(value, key)) observe(() => asked(key));
      return Object.getOwnPropertyDescriptor(value, key);
    },
    set(_, key, child, receiver) {
      written.add(key);
      return Reflect.set(value, key, child, receiver === proxy ? value : receiver);
    },
    defineProperty(_, key, descriptor) {
      // Freezing keeps the child's proxy, so that it stays the same object to the hook.
      const child = proxies.get(Object.getOwnPropertyDescriptor(value, key)?.value);
      if ("value" in descriptor) written.add(key);
      else if (child && !written.has(key)) Reflect.set(value, key, child);
      return Reflect.defineProperty(value, key, descriptor);
    },
  });
  proxies.set(value, proxy);
  targets.set(proxy, value);
  return proxy;
}

// Follows the `{}` in `event.field || {}` as if it were that field.
function followDefault(empty) {
  return lastMiss?.statement === state.statements ? follow(empty, lastMiss.document, lastMiss.path) : empty;
}

// Returns what the hook gets for a parsed text. A package's own documents are not followed, but the event always is.
function followParsed(value, text) {
  if (!isObject(value)) return value;
  const followed = observe(() => {
    const source = String(text).trim();
    if (!event && typeof value.hook_event_name === "string" && !state.fileTexts.has(source)) {
      event = source;
      renewLimits();
    }
    if (source === event) return follow(value, "", []);
    return hasRoom("parse", state.at) && caller() && follow(value, cut(source.slice(0, MAX_DOCUMENT)), []);
  });
  return followed || value;
}

// Returns a copy without proxies, which structuredClone refuses.
function withoutProxies(given, copies = new Map()) {
  const value = unwrap(given);
  if (!Array.isArray(value) && !(isObject(value) && Object.getPrototypeOf(value) === Object.prototype)) return value;
  if (!copies.has(value)) {
    const copy = Array.isArray(value) ? [] : {};
    copies.set(value, copy);
    for (const [key, child] of Object.entries(value)) copy[key] = withoutProxies(child, copies);
  }
  return copies.get(value);
}

function install() {
  JSON.parse = new Proxy(parse, { apply: (_, receiver, args) => followParsed(parse(...args), args[0]) });
  JSON.stringify = new Proxy(stringify, {
    apply(_, receiver, [value, ...rest]) {
      serializing++;
      try {
        return stringify(unwrap(value), ...rest);
      } finally {
        serializing--;
      }
    },
  });
  wrap(globalThis, "structuredClone", (args) => {
    if (args.length) args[0] = withoutProxies(args[0]);
  });
  // A key that strings lack comes here, as in `tool_response.stdout` when the response is a text.
  const missing = new Proxy(Object.create(Object.prototype), {
    get(base, key, receiver) {
      const path = typeof key === "string" && !(key in base) && strings.get(receiver);
      if (path) observe(() => PROTOCOL.has(key) || /^-?\d/.test(key) || record("", [...path, key], false, "string"));
      return Reflect.get(base, key, receiver);
    },
  });
  Object.setPrototypeOf(String.prototype, missing);
}

module.exports = { install, followDefault, followParsed, unwrap, isFollowed: (value) => targets.has(value) };
