"""Fixture files in each format and layout that the sync editor must preserve."""

import json
from pathlib import Path

from dryrig.files.documents import parse_documents
from dryrig.integrations.sync.editor import cases_in

YAML = """\
# Investors
- id: a   # the first
  # why five
  min_results: 5   # agreed in March
  input:
    query: 'who'
    notes: |
      two
      lines
    empty:
  tags: [x, y]

# about b
-   id: b
    input: {query: "what"}
    tags:
    - one   # kept
    - two
# the end
"""


JSONC = """\
// Investors
[
\t{
\t\t"id": "a", // the first
\t\t/* why five */
\t\t"min_results": 5, // agreed in March
\t\t"input": {"query": "who // not a comment"},
\t\t"tags": ["x", "y"] // last
\t},
\t// about b
\t{"id": "b", "input": {"query": "what"},},
]
"""


FILES = {
    "list.yaml": YAML,
    "list.jsonc": JSONC,
    "documents.yaml": "---\n# one\nid: a\ninput: {query: who}\n---\n---\n- id: b\n  input:\n    query: what\n...\n",
    "flow.yaml": '[{id: a, input: {query: who}}, # c\n {"id": "b", input: {}}]',
    "lines.jsonl": '// c\n{"id": "a", "input": {"query": "who"}}\n\n{"id": "b", "input": {}} // d',
    "plain.json": json.dumps([{"id": "a", "input": {"query": "who"}}, {"id": "b", "tags": [1, [2]]}], indent=2),
}


def cases(text, name):
    return cases_in([document.data for document in parse_documents(text, Path(name))])
