"use strict";
// DOM helpers. Text is only ever added as text nodes, so nothing from a case or a model is parsed as HTML.

const UNPRINTABLE = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const printable = (text) => text.replace(UNPRINTABLE, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));

// Creates an element, as in el("p.soft.note", child, [children]). Empty, false and missing children are skipped.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  return add(node, children);
}

function add(node, ...children) {
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(printable(String(child)));
  }
  return node;
}

const set = Object.assign;
const number = (n) => n.toLocaleString("en-US");
const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const pill = (outcome, label) => el(`span.pill.${outcome}`, label || outcome);
const asText = (value) => typeof value === "string" ? value : JSON.stringify(value, null, 2) ?? "";

function duration(ms) {
  if (ms == null) return "not measured";
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

function brief(value, limit = 140) {
  const line = (typeof value === "string" ? value : JSON.stringify(value) ?? "").replace(/\s+/g, " ").trim();
  return line.length > limit ? line.slice(0, limit) + "..." : line;
}

// Creates a <details> element whose content is built when it is first opened.
function folded(summary, build, { open = false, spec = "details" } = {}) {
  const node = el(spec, el("summary", summary));
  const fill = () => node.open && node.children.length === 1 && node.append(el("div", build()));
  node.addEventListener("toggle", fill);
  node.open = open;
  fill();
  return node;
}

function facts(pairs) {
  const present = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return present.length > 0 && el("dl", present.map(([name, value]) => [el("dt", name), el("dd", value)]));
}

function checkBlock(check) {
  const { expected, observed, where, cause, note } = check;
  const dimension = check.dimension && check.dimension !== check.name && el("span.soft", ` (${check.dimension})`);
  return el(`div.check.${check.outcome}`, pill(check.outcome), " ", el("b", check.name), dimension,
    facts({ expected, observed, where, cause, note }));
}

const MAX_CARDS = 100;

function cardBlocks(cards) {
  const blocks = cards.slice(0, MAX_CARDS).map((card) => el("div.check.skipped", el("b", card.template),
    facts(Object.fromEntries(Object.entries(card.props).map(([name, value]) => [name, asText(value) || '""'])))));
  return [blocks, cards.length > MAX_CARDS && el("p.soft", `and ${number(cards.length - MAX_CARDS)} more`)];
}
