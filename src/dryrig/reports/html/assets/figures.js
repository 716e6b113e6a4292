// Renders the tables and charts that summarise a run.

const OUTCOMES = ["fail", "error", "inconclusive", "skipped", "pass"];
const MAX_CLASSES = 40;

const card = (title, ...content) => el("section.card", el("h2", title), content);
const scrolling = (label, content) => set(el("div.scroll", content), { tabIndex: 0, role: "region", ariaLabel: label });
const rowHead = (...content) => set(el("th", content), { scope: "row" });

// Renders a confusion matrix from rows[expected][observed] = count. If there are too many rows, those with most misses stay.
function matrix(heading, title, legend, rows) {
  const misses = (name) => Object.entries(rows[name]).reduce((sum, [observed, n]) => sum + (observed === name ? 0 : n), 0);
  const all = Object.keys(rows);
  if (!all.length) return null;
  const expected = [...all].sort((a, b) => misses(b) - misses(a)).slice(0, MAX_CLASSES).sort();
  const unexpected = [...new Set(expected.flatMap((name) => Object.keys(rows[name])))].filter((observed) => !expected.includes(observed));
  const columns = [...expected.map((name) => [name]), ...unexpected.slice(0, MAX_CLASSES / 2).map((name) => [name])];
  if (unexpected.length > MAX_CLASSES / 2) columns.push(unexpected.slice(MAX_CLASSES / 2));
  const label = (names) => names.length > 1 ? `${number(names.length)} others` : brief(names[0], 40);
  const cell = (name, names) => {
    const n = names.reduce((sum, observed) => sum + (Object.hasOwn(rows[name], observed) ? rows[name][observed] : 0), 0);
    const title = printable(`expected ${brief(name, 40)}, observed ${label(names)}: ${count(n, "trial")}`);
    return n ? set(el(names[0] === name ? "td.pass" : "td.fail", number(n)), { title }) : el("td");
  };
  return el("div", el(heading, title), el("p.soft", legend), scrolling(title, el("table.matrix",
    el("thead", el("tr", el("th"), columns.map((names) => set(el("th", el("span", label(names))), { scope: "col" })))),
    el("tbody", expected.map((name) => el("tr", rowHead(brief(name, 40)), columns.map((names) => cell(name, names))))))),
    all.length > expected.length && el("p.soft", `The ${number(all.length - expected.length)} rows with the fewest misses are left out.`));
}

function histogram(buckets) {
  if (!buckets?.length) return null;
  const most = Math.max(...buckets.map((bucket) => bucket.trials));
  return card("Latency histogram", el("p.soft", "Finished trials, by duration."),
    el("table.histogram", el("tbody", buckets.map((bucket) => {
      const bar = el("div.bar");
      bar.style.width = bucket.trials ? `max(2px, ${bucket.trials / most * 100}%)` : "0";
      return el("tr", rowHead(`${duration(bucket.from_ms)} to ${duration(bucket.to_ms)}`),
        el("td.number", number(bucket.trials)), el("td", bar));
    }))));
}

// Never rounds to 0% or 100%.
function percent(share) {
  if (share == null) return "not measured";
  return `${share > 0 && share < 1 ? Math.min(Math.max(Math.round(share * 1000), 1), 999) / 10 : share * 100}%`;
}

function points(share) {
  if (share == null) return "not measured";
  return `${share > 0 ? "+" : ""}${Math.round(share * 100)} points`;
}

// `columns` maps each heading to a function that renders a row's cell. Empty columns are left out.
function table(label, rows, columns) {
  const used = Object.entries(columns).filter(([, cell]) => rows.some((row) => cell(row)));
  return rows.length > 0 && scrolling(label, el("table", el("thead", el("tr", used.map(([name]) => el("th", name)))),
    el("tbody", rows.map((row) => el("tr", used.map(([, cell]) => el("td", cell(row))))))));
}

function intervalBar({ rate, interval }) {
  const range = el("span.range"), point = el("span.point");
  set(range.style, { left: `${interval[0] * 100}%`, right: `${100 - interval[1] * 100}%` });
  point.style.left = `${rate * 100}%`;
  return el("span.interval", range, point);
}

function ratesTable(rates) {
  return table("Rates", rates, {
    prompt: (row) => row.prompt && brief(row.prompt, 200),
    measure: (row) => [row.name.replaceAll("_", " "), row.lower_is_better && el("span.soft", " (lower is better)")],
    arm: (row) => row.arm,
    skill: (row) => row.skill,
    rate: (row) => el("b", percent(row.rate)),
    interval: (row) => row.interval && [intervalBar(row), `${row.interval.map(percent).join(" to ")} `,
      el("span.soft", `at ${percent(row.confidence ?? 0.95)}`)],
    trials: (row) => `${number(row.hits)} of ${number(row.trials)}`,
    errors: (row) => row.errors > 0 && el("span.toned.error", number(row.errors)),
  });
}

// Renders the measurements of an eval case.
function measures(testCase) {
  const rates = testCase.rates || [];
  const byPrompt = rates.filter((rate) => rate.prompt);
  return el("section.card", el("h2", testCase.id, " ", pill(testCase.outcome), " ", el("span.soft", testCase.model)),
    ratesTable(rates.filter((rate) => !rate.prompt)),
    table("Comparisons", testCase.comparisons || [], {
      comparison: (row) => `${row.name}: ${row.arm} against ${row.baseline}`,
      difference: (row) => el("b", points(row.difference)),
      interval: (row) => row.interval?.map(points).join(" to "),
      "adjusted p": (row) => row.adjusted_p?.toPrecision(2),
      verdict: (row) => row.significant ? pill("accent", "significant") : pill("skipped", "no difference shown"),
    }),
    table("Arms", testCase.arms || [], {
      arm: (row) => row.name,
      model: (row) => row.model,
      trials: (row) => number(row.trials),
      errors: (row) => row.errors > 0 && number(row.errors),
      cost: (row) => row.cost_usd == null ? "unknown" : `${row.cost_usd.toFixed(4)} USD`,
      "latency p50": (row) => duration(row.latency_ms?.p50),
    }),
    matrix("h3", "Selection matrix", "Trials, by the expected skill (rows) and the skill that fired (columns).", testCase.matrix || {}),
    byPrompt.length > 0 && folded("By prompt", () => ratesTable(byPrompt)));
}

function dimensions(counts) {
  const rows = Object.entries(counts || {});
  if (!rows.length) return null;
  const columns = [...new Set(["pass", "fail", ...rows.flatMap(([, row]) => Object.keys(row))])];
  const cell = (outcome, n) => el(n && OUTCOMES.includes(outcome) ? `td.number.toned.${outcome}` : "td.number.soft", number(n));
  return card("Cases by dimension", scrolling("Cases by dimension", el("table",
    el("thead", el("tr", el("th", "dimension"), columns.map((name) => el("th.number", name)))),
    el("tbody", rows.map(([name, row]) => el("tr", rowHead(name), columns.map((outcome) => cell(outcome, row[outcome] || 0))))))));
}

function shareBar(summary) {
  return el("div.share", OUTCOMES.filter((outcome) => summary[outcome]).map((outcome) => {
    const part = set(el(`span.${outcome}`), { title: `${number(summary[outcome])} ${outcome}` });
    part.style.flexGrow = summary[outcome];
    return part;
  }));
}
