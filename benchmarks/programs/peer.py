"""The same replay with pydantic-evals. Usage: peer.py URL FIXTURES AT_ONCE BANNED_PHRASES

It makes the calls with aiohttp, applies each fixture's asserts, prints its table and writes its report as JSON.
The last line says how many cases passed.
"""

import asyncio
import json
import re
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter

URL, FIXTURES, CONCURRENCY = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
BANNED = re.compile("|".join(Path(sys.argv[4]).read_text().splitlines()), re.IGNORECASE)


def parse(stream):
    answer = {"text": "", "cards": []}
    for block in stream.strip().split("\n\n"):
        event = dict(line.split(": ", 1) for line in block.split("\n"))
        if event["event"] == "text":
            answer["text"] += event["data"]
        elif event["event"] == "tpl":
            answer["cards"].append(json.loads(event["data"]))
        else:
            answer |= json.loads(event["data"])
    return answer


@dataclass
class Asserts(Evaluator):
    """All in one evaluator, which costs pydantic-evals less than one for each."""

    def evaluate(self, ctx):
        fixture, answer = ctx.metadata, ctx.output
        asserts, classification = fixture["asserts"], answer["classification"]
        cards = [card["templateProps"] for card in answer["cards"] if card["name"] == "contact_card"]
        required = asserts["events.tpl.contact_card.required_fields"]
        return {
            "class_expected": classification["class"] == fixture["class_expected"],
            "min_results": len(answer["cards"]) >= fixture["min_results"],
            "class": classification["class"] == asserts["classification.class"],
            "confidence": classification["confidence"] >= asserts["classification.confidence_min"],
            "count": len(cards) >= asserts["events.tpl.contact_card.count_min"],
            "required_fields": all(card.get(name) for card in cards for name in required),
            "tone": not any(map(BANNED.search, [answer["text"], *(card["why"] for card in cards)])),
            "memory": answer["memory"]["context_used"] == asserts["memory.context_used"],
            "latency": ctx.duration * 1000 <= asserts["latency_ms_p95_max"],
        }


async def main():
    fixtures = [json.loads(file.read_bytes()) for file in sorted(FIXTURES.glob("*.json"))]
    cases = [Case(name=fixture.pop("id"), inputs=fixture.pop("input"), metadata=fixture) for fixture in fixtures]

    async def call(body):
        suffix = uuid.uuid4().hex[:12]
        fresh = {key: f"{body[key]}-{suffix}" for key in ("thread_id", "user_id")}
        async with session.post(URL, json=body | fresh, raise_for_status=True) as response:
            return parse(await response.text())

    async with aiohttp.ClientSession() as session:
        dataset = Dataset(name="replay", cases=cases, evaluators=[Asserts()])
        report = await dataset.evaluate(call, max_concurrency=CONCURRENCY, progress=False)
    report.print()
    Path("peer-report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
    print(
        sum(len(case.assertions) == 9 and all(one.value for one in case.assertions.values()) for case in report.cases)
    )


asyncio.run(main())
