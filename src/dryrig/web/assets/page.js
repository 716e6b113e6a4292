// The query box: sends a query, shows the answer with its proposed asserts, and captures it.

const byId = (id) => document.getElementById(id);
// The answer on screen: its id, and whether its asserts expect no cards.
let shown = null;

const setStatus = (tone, ...content) => byId("status").replaceChildren(el(`p.note.${tone}`, content));

async function post(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${localStorage.getItem("dryrig-session")}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 401) throw new Error("dryrig serve was restarted, so open the link that it printed");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// Allows one request at a time, so that Capture always saves the answer on screen.
async function runExclusively(failure, work) {
  if (byId("live").ariaBusy) return;
  byId("live").ariaBusy = "true";
  try {
    await work();
    // The checkbox may have changed while the request was in flight.
    while (shown && shown.noCards !== byId("no-cards").checked) await propose({ answer_id: shown.id });
  } catch (error) {
    setStatus("fail", el("b", failure), " ", error.message);
  }
  byId("live").ariaBusy = null;
}

function onSubmit(id, failure, work) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    runExclusively(failure, work);
  };
}

function showAnswer({ answer, fixture, checks, notes }) {
  const { cards, confidence } = answer;
  const about = [typeof confidence === "number" && `confidence ${confidence}`, count(cards.length, "card"), duration(answer.latency_ms)];
  byId("seen").replaceChildren(el("div",
    el("h3", "Answer ", answer.class && pill("accent", answer.class), " ", el("span.soft", about.filter(Boolean).join(", "))),
    el("p", brief(answer.text, 400)),
    answer.text.length > 400 && folded("Full text", () => el("pre", answer.text)),
    cards.length > 0 && set(el("div.cards", cardBlocks(cards)), { tabIndex: 0, role: "region", ariaLabel: "Cards" })));
  const outcomeOf = (key) => checks.find((check) => check.name === key)?.outcome || "inconclusive";
  byId("proposed").replaceChildren(el("div", el("h3", "Proposed asserts ", pill("error", "unreviewed")),
    el("table", el("tbody", Object.entries(fixture.asserts).map(([key, value]) =>
      el("tr", el("td", pill(outcomeOf(key))), el("td", `${key}: `, el("b", Array.isArray(value) ? value.join(", ") : brief(value))))))),
    fixture.checks && el("pre", asText(fixture.checks)),
    checks.filter((check) => check.outcome !== "pass").map(checkBlock),
    notes.map((note) => el("p.note.error", note))));
  byId("answer").hidden = byId("save").hidden = false;
}

async function propose(request) {
  const noCards = byId("no-cards").checked;
  const answer = await post("/query", { ...request, no_cards: noCards });
  if (!shown) byId("name").value = answer.fixture.id;
  shown = { id: answer.answer_id, noCards };
  showAnswer(answer);
  if (answer.outcome === "pass") byId("status").replaceChildren();
  else setStatus("fail", "This answer fails its own fixture. If you capture it, the fixture will fail until the pipeline is fixed.");
}

byId("no-cards").onchange = () => runExclusively("The asserts were not changed:", () => {});

onSubmit("ask", "No answer to capture:", async () => {
  shown = null;
  byId("answer").hidden = true;
  setStatus("accent", "Waiting for the pipeline...");
  await propose({ query: byId("query").value });
});

onSubmit("save", "Not captured:", async () => {
  const request = { answer_id: shown.id, id: byId("name").value.trim(), no_cards: byId("no-cards").checked };
  const { file, outcome } = await post("/capture", request);
  shown = null;
  byId("save").hidden = true;
  // Clear the form, or a second Enter would resend the query and offer a duplicate.
  byId("ask").reset();
  byId("query").focus();
  setStatus(outcome === "pass" ? "pass" : "fail", el("b", "Captured"), " as ", el("code", file), ". ",
    outcome !== "pass" && "The fixture fails on this answer. ", "Review its asserts, then remove the tag.");
});
