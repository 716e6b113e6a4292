// Renders the report of a run. Lists are paged, and a case is rendered only when it is opened.

const data = (id) => document.getElementById(id).textContent;
const run = JSON.parse(data("run"));
const about = JSON.parse(data("about"));
const rank = (testCase) => OUTCOMES.indexOf(testCase.outcome);
const cases = [...run.cases].sort((a, b) => rank(a) - rank(b));
const unmet = (testCase) => testCase.checks.filter((check) => check.outcome !== "pass");
const queriesOf = (testCase) => Object.hasOwn(about.queries, testCase.id) ? about.queries[testCase.id] : [];
const linkTo = (testCase) => `#case=${encodeURIComponent(testCase.id)}`;
const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("case");
// Changes the URL's fragment without navigating or adding a history entry.
const showAddress = (fragment) => history.replaceState(null, "", location.href.split("#")[0] + fragment);

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.get(keyOf(item))?.push(item) ?? groups.set(keyOf(item), [item]);
  return groups;
}

let savedTrials;
function trialsOf(testCase) {
  savedTrials ??= grouped(data("trials").split("\n").filter(Boolean).map((line) => JSON.parse(line)), (trial) => trial.result.case);
  return (savedTrials.get(testCase.id) || []).sort((a, b) => rank(a.result) - rank(b.result) || a.result.trial - b.result.trial);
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

function caseRow(testCase, open) {
  const causes = unmet(testCase).map((check) => `${check.name}: ${brief(check.observed || check.cause || "")}`);
  const gist = causes.join("; ") || Object.keys(testCase.classes || {}).join(", ");
  const link = set(el("a.link", "link"), { href: linkTo(testCase), ariaLabel: `Link to ${printable(testCase.id)}` });
  // The browser fires no event for a link to the current fragment.
  link.onclick = () => { if (linkedId() === testCase.id) dispatchEvent(new Event("hashchange")); };
  const summary = [pill(testCase.outcome), el("span.name", testCase.id), testCase.tags.includes("unreviewed") && pill("error", "unreviewed"),
    el("span.gist.soft", gist), testCase.trials > 1 && el("span.time.soft", `${testCase.passed_trials} of ${testCase.trials} trials`),
    testCase.latency_ms?.p50 != null && el("span.time.soft", duration(testCase.latency_ms.p50)), link];
  const row = folded(summary, () => caseBody(testCase), { open, spec: "details.case" });
  row.firstChild.onclick = (event) => {
    if (event.target === link) return;
    if (!row.open) showAddress(linkTo(testCase));
    else if (linkedId() === testCase.id) showAddress("");
  };
  return row;
}

function caseBody(testCase) {
  const met = testCase.checks.filter((check) => check.outcome === "pass");
  const trials = trialsOf(testCase);
  const missing = testCase.trials - trials.length;
  return [
    unmet(testCase).map(checkBlock),
    facts({
      query: testCase.kind === "pipeline" && queriesOf(testCase).map((query) => brief(query, 400)).join("\n"),
      class: Object.entries(testCase.classes || {}).map(([name, n]) => testCase.trials > 1 ? `${name} x${n}` : name).join(", "),
      file: testCase.line ? `${testCase.file}:${testCase.line}` : testCase.file,
      tags: testCase.tags.join(", "),
      notes: testCase.notes.join("\n"),
      rerun: testCase.rerun && el("code.rerun", testCase.rerun),
    }),
    met.length > 0 && folded(`${count(met.length, "check")} passed`, () => met.map(checkBlock)),
    paged(trials, (trial, index) => trialRow(trial, testCase, !index && testCase.kind !== "pipeline"), 10),
    missing > 0 && el("p.note.soft",
      `No trace here for ${number(missing)} of ${count(testCase.trials, "trial")}: not run, or left out to keep this file small.`),
  ];
}

function trialRow({ result, trace }, testCase, open) {
  const prompt = result.prompt || trace?.events.find((event) => event.type === "prompt")?.text;
  const traits = [result.arm, result.route, prompt && `"${brief(prompt, 80)}"`,
    result.fired?.length > 0 && `fired ${result.fired.join(" and ")}`, result.latency_ms != null && duration(result.latency_ms)];
  const summary = testCase.trials === 1 ? "Timeline"
    : [`Timeline of trial ${result.trial} `, pill(result.outcome), " ", el("span.soft", traits.filter(Boolean).join(", "))];
  return folded(summary, () => [
    testCase.trials > 1 && unmet(result).map(checkBlock),
    trace ? timeline(trace) : el("p.soft", "This trial has no trace to show."),
  ], { open });
}

function failures() {
  const failed = cases.filter((testCase) => testCase.outcome !== "pass");
  return failed.length > 0 && set(card(`${count(failed.length, "case")} did not pass`,
    paged(failed, (testCase, index) => caseRow(testCase, index < 2), 15)), { id: "failures" });
}

function sideBySide() {
  const groups = grouped(run.cases.filter((testCase) => testCase.cli), (testCase) => testCase.id.slice(0, -testCase.cli.length - 2));
  const differ = ([, members]) => new Set(members.map((testCase) => testCase.outcome)).size > 1;
  const row = ([name, members]) => folded(
    [el("span.name", name), el("span.gist.soft", differ([name, members]) && "the CLIs differ"),
      members.map((testCase) => pill(testCase.outcome, `${testCase.cli}: ${testCase.outcome}`))],
    () => el("div.sides", members.map((testCase) => el("div", el("h3", testCase.cli), caseBody(testCase)))), { spec: "details.case" });
  return groups.size > 0 && set(card("Side by side", paged([...groups].sort((a, b) => differ(b) - differ(a)), row, 25)), { id: "clis" });
}

function everyCase() {
  const search = set(el("input.grow"), { type: "search", ariaLabel: "Search the cases", placeholder: "Search ids, queries, tags, classes, files and failures" });
  const outcome = set(el("select", set(el("option", "all outcomes"), { value: "" }),
    OUTCOMES.filter((name) => run.summary[name]).map((name) => set(el("option", `${name} (${number(run.summary[name])})`), { value: name }))),
    { ariaLabel: "Outcome" });
  const status = set(el("span.soft"), { role: "status" });
  const list = el("div");
  const searchText = (testCase) => testCase.searchText ??= [testCase.id, testCase.file, ...queriesOf(testCase), ...testCase.tags, ...(testCase.expected_classes || []), ...Object.keys(testCase.classes || {}),
    ...unmet(testCase).flatMap((check) => [check.name, check.dimension, check.observed, check.cause])].join("\n").toLowerCase();
  const show = (found) => {
    status.textContent = `${number(found.length)} of ${count(cases.length, "case")}`;
    list.replaceChildren(...paged(found, (testCase) => caseRow(testCase, found.length === 1), 50));
  };
  search.oninput = outcome.onchange = () => {
    if (linkedId() !== null) showAddress("");
    const terms = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    show(cases.filter((testCase) => [testCase.outcome, ""].includes(outcome.value) && terms.every((term) => searchText(testCase).includes(term))));
  };
  // True while the list shows only a linked case, so that the back button can restore the full list.
  let isLinked = false;
  const followLink = () => {
    const id = linkedId();
    if (id === null && !isLinked) return;
    isLinked = id !== null;
    search.value = id ?? "";
    outcome.value = "";
    show(isLinked ? cases.filter((testCase) => testCase.id === id) : cases);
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
  const [cost, costDetail] = about.cost;
  const notes = [...(run.interrupted ? ["The run was interrupted."] : []), ...about.notes];
  return [
    el("header",
      el("p.crumbs", about.home ? set(el("a.brand", "dryrig"), { href: about.home }) : el("span.brand", "dryrig"),
        ` / run ${about.name}, started ${run.started_at.replace("T", " ").replace("+00:00", " UTC")}`),
      el("h1", about.tally), shareBar(summary)),
    el("div.tiles", tile("cases", number(cases.length)), tile("duration", duration(run.duration_ms)),
      Object.entries(summary.latency_ms).map(([name, ms]) => tile(`latency ${name}`, duration(ms))), tile("cost", cost, costDetail)),
    notes.length > 0 && el("div", notes.map((note) => el("p.note.soft", note))),
  ];
}

function figures() {
  const { summary } = run;
  const confusion = matrix("h2", "Class confusion matrix", "Trials, by the expected class (rows) and the observed class (columns).", summary.confusion || {});
  const beside = [histogram(summary.latency_histogram), dimensions(summary.dimensions)];
  const measured = cases.filter((testCase) => testCase.rates?.length || Object.keys(testCase.matrix || {}).length);
  return [
    measured.length > 0 && set(el("div", paged(measured, measures, 10)), { id: "measures" }),
    el("div.figures", confusion ? [el("section.card", confusion), el("div.stack", beside)] : beside),
  ];
}

const sections = el("div", heading(), failures(), document.getElementById("coverage"), sideBySide(), figures(), everyCase());
document.getElementById("report").replaceChildren(...sections.children);
