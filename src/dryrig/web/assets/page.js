// The query box. The token comes in the link's fragment, which is never sent, and stays in this tab.

const byId = (id) => document.getElementById(id);
let answerId = null;

function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.token = given;
    history.replaceState(null, "", location.pathname + location.search);
  }
  set(byId("token"), { value: sessionStorage.token || "", hidden: Boolean(sessionStorage.token) });
}

const tell = (tone, ...words) => byId("status").replaceChildren(el(`p.note.${tone}`, words));

async function post(path, body) {
  const token = byId("token").value.trim();
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (response.status === 401) {
    set(byId("token"), { hidden: false, value: "" }).focus();
    throw new Error("this needs the token. Open the link that dryrig serve printed, or paste the token above");
  }
  sessionStorage.token = token;
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// One request at a time, so that Capture always means the answer that is shown.
function onSubmit(id, failure, work) {
  byId(id).onsubmit = async (event) => {
    event.preventDefault();
    if (byId("live").ariaBusy) return;
    byId("live").ariaBusy = "true";
    try {
      await work();
    } catch (error) {
      tell("fail", el("b", failure), " ", error.message);
    }
    byId("live").ariaBusy = null;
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
  byId("name").value = fixture.id;
  byId("answer").hidden = byId("save").hidden = false;
}

onSubmit("ask", "No answer to capture:", async () => {
  byId("answer").hidden = true;
  tell("accent", "Waiting for the pipeline...");
  const answer = await post("/query", { query: byId("query").value, no_cards: byId("no-cards").checked });
  answerId = answer.answer_id;
  showAnswer(answer);
  if (answer.outcome === "pass") byId("status").replaceChildren();
  else tell("fail", "This answer fails its own fixture. Captured, it will fail until the pipeline is fixed.");
});

onSubmit("save", "Not captured:", async () => {
  const { file, outcome } = await post("/capture", { answer_id: answerId, id: byId("name").value.trim() });
  byId("save").hidden = true;
  byId("query").focus();
  tell(outcome === "pass" ? "pass" : "fail", el("b", "Captured"), " as ", el("code", file), ". ",
    outcome !== "pass" && "It fails on this answer. ", "Review its asserts, then remove the tag.");
});

takeToken();
addEventListener("hashchange", takeToken);
