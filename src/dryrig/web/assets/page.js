// The query box.

const byId = (id) => document.getElementById(id);
// The answer that is shown: its id, and whether its asserts were proposed for no cards.
let shown = null;

const tell = (tone, ...words) => byId("status").replaceChildren(el(`p.note.${tone}`, words));

async function post(path, body) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${localStorage.getItem("dryrig-session")}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 401) throw new Error("dryrig serve was started again, so open the link that it printed");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// One request at a time, so that Capture always means the answer that is shown.
async function alone(failure, work) {
  if (byId("live").ariaBusy) return;
  byId("live").ariaBusy = "true";
  try {
    await work();
    // The box may have been ticked or cleared at any time since Send.
    while (shown && shown.noCards !== byId("no-cards").checked) await propose({ answer_id: shown.id });
  } catch (error) {
    tell("fail", el("b", failure), " ", error.message);
  }
  byId("live").ariaBusy = null;
}

function onSubmit(id, failure, work) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    alone(failure, work);
  };
}

function showAnswer({ answer, fixture, checks, notes }) {
  const { cards, confidence } = answer;
  const about = [typeof confidence === "number" && `confidence ${confidence}`, count(cards.length, "card"), duration(answer.latency_ms)];
  byId("seen").replaceChildren(el("div",
    el("h3", "Answer ", answer.class && pill("accent", answer.class), " ", el("span.soft", about.filter(Boolean).join(", "))),
    el("p", brief(answer.text, 400)),
    answer.text.length > 400 && folded("The whole text", () => el("pre", answer.text)),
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

async function propose(asked) {
  const noCards = byId("no-cards").checked;
  const answer = await post("/query", { ...asked, no_cards: noCards });
  if (!shown) byId("name").value = answer.fixture.id;
  shown = { id: answer.answer_id, noCards };
  showAnswer(answer);
  if (answer.outcome === "pass") byId("status").replaceChildren();
  else tell("fail", "This answer fails its own fixture. Captured, it will fail until the pipeline is fixed.");
}

byId("no-cards").onchange = () => alone("The asserts were not changed:", () => {});

onSubmit("ask", "No answer to capture:", async () => {
  shown = null;
  byId("answer").hidden = true;
  tell("accent", "Waiting for the pipeline...");
  await propose({ query: byId("query").value });
});

onSubmit("save", "Not captured:", async () => {
  const asked = { answer_id: shown.id, id: byId("name").value.trim(), no_cards: byId("no-cards").checked };
  const { file, outcome } = await post("/capture", asked);
  shown = null;
  byId("save").hidden = true;
  // Emptied, or a second Enter would send the query again and offer a duplicate.
  byId("ask").reset();
  byId("query").focus();
  tell(outcome === "pass" ? "pass" : "fail", el("b", "Captured"), " as ", el("code", file), ". ",
    outcome !== "pass" && "It fails on this answer. ", "Review its asserts, then remove the tag.");
});
