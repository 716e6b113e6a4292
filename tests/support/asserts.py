"""The built-in asserts, with values that the mock pipeline's response meets."""

TONE = "tone.banned_phrases.must_be_absent"
CARDS = "events.tpl.contact_card"
BUILT_IN = {
    "classification.class": "find_investors",
    "classification.confidence_min": 0.7,
    f"{CARDS}.count_min": 5,
    f"{CARDS}.required_fields": ["name", "why", "source"],
    TONE: True,
    "memory.context_used": True,
    "latency_ms_p95_max": 12000,
}
