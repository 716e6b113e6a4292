// The report of one run. Lists grow a page at a time, and a case is built when it is opened.

const data = (id) => document.getElementById(id).textContent;
const run = JSON.parse(data("run"));
const about = JSON.parse(data("about"));
const rank = (one) => OUTCOMES.indexOf(one.outcome);
const cases = [...run.cases].sort((a, b) => rank(a) - rank(b));
const unmet = (one) => one.checks.filter((check) => check.outcome !== "pass");
const queriesOf = (one) => Object.hasOwn(about.queries, one.id) ? about.queries[one.id] : [];
const linkTo = (one) => `#case=${encodeURIComponent(one.id)}`;
const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("case");
// It adds nothing to the browser's history, and loads nothing.
const showAddress = (fragment) => history.replaceState(null, "", location.href.split("#")[0] + fragment);

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

let savedTrials;
function trialsOf(one) {
  savedTrials ??= grouped(data("trials").split("\n").filter(Boolean).map((line) => JSON.parse(line)), (trial) => trial.result.case);
  return (savedTrials.get(one.id) || []).sort((a, b) => rank(a.result) - rank(b.result) || a.result.trial - b.result.trial);
}

function paged(items, build, size) {
  const list = el("div");
  const more = el("button");
  const foot = el("p", more);
  const grow = () => {
    const from = list.children.length;
    add(list, items.slice(from, from + size).map((item, index) => build(item, from + index)));
    const left = items.length - list.children.length;
    more.textContent = `Show ${Math.min(left, size)} more of ${number(left)}`;
    foot.hidden = !left;
    return list.children[from];
  };
  more.onclick = () => grow().querySelector("summary")?.focus();
  grow();
  return [list, foot];
}

function caseRow(one, open) {
  const causes = unmet(one).map((check) => `${check.name}: ${brief(check.observed || check.cause || "")}`);
  const gist = causes.join("; ") || Object.keys(one.classes || {}).join(", ");
  const link = set(el("a.link", "link"), { href: linkTo(one), ariaLabel: `Link to ${printable(one.id)}` });
  // A link to where the address already points would do nothing.
  link.onclick = () => { if (linkedId() === one.id) dispatchEvent(new Event("hashchange")); };
  const summary = [pill(one.outcome), el("span.name", one.id), one.tags.includes("unreviewed") && pill("error", "unreviewed"),
    el("span.gist.soft", gist), one.trials > 1 && el("span.time.soft", `${one.passed_trials} of ${one.trials} trials`),
    one.latency_ms?.p50 != null && el("span.time.soft", duration(one.latency_ms.p50)), link];
  const row = folded(summary, () => caseBody(one), { open, spec: "details.case" });
  row.firstChild.onclick = (event) => {
    if (event.target === link) return;
    if (!row.open) showAddress(linkTo(one));
    else if (linkedId() === one.id) showAddress("");
  };
  return row;
}

function caseBody(one) {
  const met = one.checks.filter((check) => check.outcome === "pass");
  const trials = trialsOf(one);
  const missing = one.trials - trials.length;
  return [
    unmet(one).map(checkBlock),
    facts({
      query: one.kind === "pipeline" && queriesOf(one).map((query) => brief(query, 400)).join("\n"),
      class: Object.entries(one.classes || {}).map(([name, n]) => one.trials > 1 ? `${name} x${n}` : name).join(", "),
      file: one.line ? `${one.file}:${one.line}` : one.file,
      tags: one.tags.join(", "),
      notes: one.notes.join("\n"),
      rerun: one.rerun && el("code.rerun", one.rerun),
    }),
    met.length > 0 && folded(`${count(met.length, "check")} passed`, () => met.map(checkBlock)),
    paged(trials, (trial, index) => trialRow(trial, one, !index && one.kind !== "pipeline"), 10),
    missing > 0 && el("p.note.soft",
      `No trace here for ${number(missing)} of ${count(one.trials, "trial")}: not run, or left out to keep this file small.`),
  ];
}

function trialRow({ result, trace }, one, open) {
  const prompt = result.prompt || trace?.events.find((event) => event.type === "prompt")?.text;
  const traits = [result.arm, result.route, prompt && `"${brief(prompt, 80)}"`,
    result.fired?.length > 0 && `fired ${result.fired.join(" and ")}`, result.latency_ms != null && duration(result.latency_ms)];
  const summary = one.trials === 1 ? "Timeline"
    : [`Timeline of trial ${result.trial} `, pill(result.outcome), " ", el("span.soft", traits.filter(Boolean).join(", "))];
  return folded(summary, () => [
    one.trials > 1 && unmet(result).map(checkBlock),
    trace ? timeline(trace) : el("p.soft", "This trial left no trace that can be shown."),
  ], { open });
}

function failures() {
  const those = cases.filter((one) => one.outcome !== "pass");
  return those.length > 0 && set(card(`${count(those.length, "case")} did not pass`,
    paged(those, (one, index) => caseRow(one, index < 2), 15)), { id: "failures" });
}

function sideBySide() {
  const groups = grouped(run.cases.filter((one) => one.cli), (one) => one.id.slice(0, -one.cli.length - 2));
  const differ = ([, members]) => new Set(members.map((one) => one.outcome)).size > 1;
  const row = ([name, members]) => folded(
    [el("span.name", name), el("span.gist.soft", differ([name, members]) && "the CLIs differ"),
      members.map((one) => pill(one.outcome, `${one.cli}: ${one.outcome}`))],
    () => el("div.sides", members.map((one) => el("div", el("h3", one.cli), caseBody(one)))), { spec: "details.case" });
  return groups.size > 0 && set(card("Side by side", paged([...groups].sort((a, b) => differ(b) - differ(a)), row, 25)), { id: "clis" });
}

function everyCase() {
  const search = set(el("input.grow"), { type: "search", ariaLabel: "Search the cases", placeholder: "Search ids, queries, tags, classes, files and failures" });
  const outcome = set(el("select", set(el("option", "every outcome"), { value: "" }),
    OUTCOMES.filter((name) => run.summary[name]).map((name) => set(el("option", `${name} (${number(run.summary[name])})`), { value: name }))),
    { ariaLabel: "Outcome" });
  const status = set(el("span.soft"), { role: "status" });
  const list = el("div");
  const words = (one) => one.words ??= [one.id, one.file, ...queriesOf(one), ...one.tags, ...(one.expected_classes || []), ...Object.keys(one.classes || {}),
    ...unmet(one).flatMap((check) => [check.name, check.dimension, check.observed, check.cause])].join("\n").toLowerCase();
  const show = (found) => {
    status.textContent = `${number(found.length)} of ${count(cases.length, "case")}`;
    list.replaceChildren(...paged(found, (one) => caseRow(one, found.length === 1), 50));
  };
  search.oninput = outcome.onchange = () => {
    if (linkedId() !== null) showAddress("");
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    show(cases.filter((one) => [one.outcome, ""].includes(outcome.value) && terms.every((term) => words(one).includes(term))));
  };
  // Whether the list shows the case of a link, so that going back shows all of them again.
  let isLinked = false;
  const followLink = () => {
    const id = linkedId();
    if (id === null && !isLinked) return;
    isLinked = id !== null;
    search.value = id ?? "";
    outcome.value = "";
    show(isLinked ? cases.filter((one) => one.id === id) : cases);
    if (!isLinked) return;
    search.scrollIntoView();
    list.querySelector("summary")?.focus({ preventScroll: true });
  };
  addEventListener("hashchange", followLink);
  addEventListener("load", followLink);
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
  show(cases);
  return set(card("All cases", el("div.controls", search, outcome, status), list), { id: "cases" });
}

function heading() {
  const { summary } = run;
  const tile = (label, value, more) => el("div.card", el("span.soft", label), el("b", value), more && el("small.soft", more));
  const [, cost, costSource] = about.cost.match(/^([^(;]*)[(;]?([^)]*)/);
  const notes = [...(run.interrupted ? ["The run was interrupted."] : []), ...about.notes];
  return [
    el("header",
      el("p.crumbs", about.home ? set(el("a.brand", "dryrig"), { href: about.home }) : el("span.brand", "dryrig"),
        ` / run ${about.name}, started ${run.started_at.replace("T", " ").replace("+00:00", " UTC")}`),
      el("h1", about.tally), shareBar(summary)),
    el("div.tiles", tile("cases", number(cases.length)), tile("took", duration(run.duration_ms)),
      Object.entries(summary.latency_ms).map(([name, ms]) => tile(`latency ${name}`, duration(ms))), tile("cost", cost, costSource)),
    notes.length > 0 && el("div", notes.map((note) => el("p.note.soft", note))),
  ];
}

function figures() {
  const { summary } = run;
  const confusion = matrix("h2", "Class confusion matrix", "Trials, by the expected class (rows) and the observed one (columns).", summary.confusion || {});
  const beside = [histogram(summary.latency_histogram), dimensions(summary.dimensions)];
  const measured = cases.filter((one) => one.rates?.length || Object.keys(one.matrix || {}).length);
  return [
    measured.length > 0 && set(el("div", paged(measured, measures, 10)), { id: "measures" }),
    el("div.figures", confusion ? [el("section.card", confusion), el("div.stack", beside)] : beside),
  ];
}

document.getElementById("report").replaceChildren(...el("div", heading(), failures(), sideBySide(), figures(), everyCase()).children);
