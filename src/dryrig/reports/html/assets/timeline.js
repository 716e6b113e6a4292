// Renders a trace as a timeline. A trace arrives either as it was saved or condensed by traces.py.

function timeline(trace) {
  const steps = new Map();
  const show = (request) => steps.get(request)?.focus();
  const events = joinedText(trace.events.filter((event) => event.type !== "card"));
  const rows = events.map((event) => {
    const [tone, title, summary, ...details] = (EVENTS[event.type] || otherEvent)(event, trace, show);
    const step = el("div.step", event.agent && [pill("accent", event.agent), " "], el("b", title), summary, details);
    if (event.type === "model_request") steps.set(event.number, set(step, { tabIndex: -1 }));
    const untimed = ["file", "grade"].includes(event.type);
    return el(["li", tone, event.agent_id && "inside"].filter(Boolean).join("."),
      el("time", untimed ? "" : duration(event.at_ms || 0)), step);
  });
  const cards = trace.events.filter((event) => event.type === "card");
  const notes = [...(trace.script_faults || []), ...(trace.not_loaded || []), ...(trace.notes || [])];
  if (trace.events_left_out) notes.push(`${count(trace.events_left_out, "event")} left out; see the run folder`);
  return [
    el("ol.timeline", rows),
    trace.target === "pipeline" && trace.final_text && folded("Full text", () => el("pre", trace.final_text)),
    cards.length > 0 && folded(count(cards.length, "card"), () => cardBlocks(cards)),
    notes.map((note) => el("p.note.soft", note)),
  ];
}

// Merges adjacent text events, since a stream sends its text one token at a time.
function joinedText(events) {
  const isText = (event) => event?.type === "stream_event" && event.name === "text" && typeof event.data === "string";
  const joined = [];
  for (const event of events) {
    const last = joined.at(-1);
    if (isText(event) && isText(last)) last.data += event.data;
    else joined.push({ ...event });
  }
  return joined;
}

const fullValue = (label, value) => value != null && value !== "" && folded(label, () => el("pre", asText(value)));
const preview = (value, label = "full text") => [brief(value), brief(value).endsWith("...") && fullValue(label, value)];
const otherEvent = ({ type, at_ms, agent, agent_id, ...rest }) => ["", type.replaceAll("_", " "), ...preview(rest)];
const hookName = (event) => (event.native_event || event.event) + (event.subject ? ` (${event.subject})` : "");

const SKILL_TRIGGERS = { tool: "by the model", slash: "by a slash command", read: "inferred from a read of its file" };

const DECISIONS = { blocked: "blocked", asked: "asks the user", approved: "approved", halted: "halted" };

// Each renderer returns [CSS class, title, summary, ...details].
const EVENTS = {
  session: ({ type, at_ms, ...loaded }) => ["", "session", [loaded.version, loaded.model].filter(Boolean).join(", "),
    (loaded.plugin_errors || []).map((error) => el("p.note.fail", error)), fullValue("what was loaded", loaded)],
  prompt: (event) => ["", "prompt", ...preview(event.text)],
  reply: (event) => ["", "reply", ...preview(event.text)],
  model_request: modelRequest,
  model_reply: (event) => ["", "model reply", ...preview(event.text || ""),
    (event.calls || []).map((call) => el("div.mono", `${call.tool} ${brief(call.input)}`))],
  tool_call: (event) => [event.status === "ok" ? "" : "error", `tool ${event.name}`,
    [el("code", brief(event.input, 100)), " ", pill(event.status === "ok" ? "pass" : "error", event.status),
      event.decision && el("span.soft", ` ${event.decision}`)],
    folded("input and result", () => facts({
      input: asText(event.input), "rewritten to": event.rewrites && asText(event.rewrites.at(-1)),
      reason: event.permission?.reason, result: event.result,
    }))],
  sent_event: (event) => ["accent", "sent", hookName(event)],
  program_call: (event) => [event.answered === false ? "fail" : "", "fake program",
    [el("code", brief([event.name, ...(event.args || [])].join(" "), 100)),
      el("span.soft", event.answered === false ? " no answer matched" : ` exit ${event.exit_code || 0}`)],
    fullValue("stdin", event.stdin)],
  skill_load: (event) => ["accent", "skill loaded", `${event.name}, ${SKILL_TRIGGERS[event.via] ?? event.via}`],
  subagent_start: (event) => ["", "subagent started", ...preview(event.prompt || "")],
  hook_firing: hookFiring,
  hook_skip: (event) => ["fail", `hook ${event.event}`, el("code", brief(event.command, 100)),
    el("p.note.fail", el("b.toned", "Not started."), event.reason)],
  file: (event) => ["", `file ${event.change}`, el("code", event.path), fullValue("content", event.text)],
  egress: (event) => [event.allowed ? "" : "error", "network",
    `${event.host}${event.port ? ":" + event.port : ""}, ${event.allowed ? "allowed" : "blocked"}`],
  exchange: (event) => [event.status >= 200 && event.status < 300 ? "accent" : "fail",
    `${event.method || "POST"}: ${event.status || "no response"}`, ...preview(event.body, "request body"),
    event.fields && fullValue("fields that asserts can read", event.fields)],
  stream_event: (event) => ["", brief(event.name, 60), ...preview(event.data)],
  grade: (event) => [event.error ? "error" : "", "graded", [event.model, event.score].filter((x) => x != null).join(", "),
    el("p.note", event.error || event.reason)],
};

function modelRequest(event, trace) {
  const carried = trace.events.filter((other) => other.delivery?.request === event.number);
  const parts = event.new || [];
  return ["accent", `model request ${event.number}`,
    el("span.soft", `${event.kind || "main"}, ${count(event.characters, "character")}, ${count(event.tools, "tool")}`),
    carried.map(({ delivery, ...firing }) => el("div.note.pass",
      `Carries the text of the ${hookName(firing)} hook, as ${delivery.role.replace("_", " ")} text:`,
      el("pre", el("span.soft", delivery.before), el("mark", delivery.text), el("span.soft", delivery.after)))),
    folded(`${count(parts.length, "part")} new in this request`, () => [
      parts.map((part) => [el("span.soft", part.role), el("pre", part.text)]),
      facts({ "skills offered": event.skills.join(", ") }),
    ])];
}

// Says whether the hook's text reached the model.
function deliveryNote({ effect = {}, delivery }, trace, show) {
  const text = effect.model_text || effect.later_text;
  if (!text) return null;
  if (delivery) {
    const link = set(el("button", `model request ${delivery.request}`), { onclick: () => show(delivery.request) });
    return el("p.note.pass", el("b.toned", delivery.whole ? "Delivered" : "Partly delivered"), "in ", link, `: "${brief(text)}"`);
  }
  if (!trace.observed.includes("requests")) {
    const when = effect.model_text ? "in this turn" : "in a later turn";
    return el("p.note.pass", el("b.toned", "Would be delivered"), `${when}, by the CLI's rules; no model ran here: "${brief(text)}"`);
  }
  const reason = effect.model_text ? "no later request contains the text" : "the text is for a later turn, and no request in this run contains it";
  return el("p.note.error", el("b.toned", "Not seen:"), `${reason}: "${brief(text)}"`);
}

function hookFiring(event, trace, show) {
  const effect = event.effect || {};
  const lost = effect.lost || [];
  const verdicts = Object.keys(DECISIONS).filter((name) => effect[name]).map((name) => DECISIONS[name]);
  const delivered = deliveryNote(event, trace, show);
  const hasEffect = delivered || lost.length || verdicts.length || effect.crash || effect.user_text || effect.updated_input;
  let tone = event.delivery ? "pass" : "";
  if (effect.crash || lost.length) tone = "fail";
  return [tone, `${event.kind === "mod" ? "mod" : "hook"} ${hookName(event)}`,
    [el("code", brief(event.command || "", 100)), event.exit_code != null && el("span.soft", ` exit ${event.exit_code}`),
      verdicts.map((name) => [" ", pill("accent", name)]), event.certain === false && [" ", pill("inconclusive", "uncertain")]],
    effect.crash && el("p.note.fail", el("b.toned", "Broken:"), effect.crash),
    delivered,
    lost.map((reason) => el("p.note.fail", el("b.toned", "Lost:"), reason)),
    effect.user_text && el("p.note", el("b", "Shown to the user:"), `"${brief(effect.user_text)}"`),
    effect.updated_input && el("p.note", el("b", "Rewrote the input:"), brief(effect.updated_input)),
    event.unobserved && el("p.note.inconclusive", el("b.toned", "Not observed:"), "the run does not show all of this hook's output."),
    !hasEffect && !event.unobserved && el("div.soft", "No effect, and no text for the model."),
    fullValue("input", event.stdin),
    (event.stdout || event.stderr) && folded("output", () => facts({ stdout: event.stdout, stderr: event.stderr }))];
}
