"""Claude Code transcripts, row by row, for the tests of `dryrig import`."""

import json

from dryrig.cases.importer.formats import import_file
from dryrig.cases.importer.session_case import ImportOptions
from dryrig.files.yaml_documents import parse_yaml


def user(content, **keys):
    return {"type": "user", "message": {"role": "user", "content": content}, **keys}


def says(text, **keys):
    return {"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}, **keys}


def uses(name, call_id, message=None, **tool_input):
    block = {"type": "tool_use", "id": call_id, "name": name, "input": tool_input}
    return {"type": "assistant", "message": {"id": message, "content": [block]}}


def result(call_id, text="", error=False, **keys):
    return user([{"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": error}], **keys)


def read(call_id, path, text):
    details = {"type": "text", "file": {"content": text, "startLine": 1, "numLines": 1, "totalLines": 1}}
    return [uses("Read", call_id, file_path=path), result(call_id, toolUseResult=details)]


def transcript(rows, cwd="/home/casey/shop"):
    """Each row's uuid is its position, and its parent is the row before it, unless it says otherwise."""
    linked = (
        {"uuid": str(n), "parentUuid": str(n - 1) if n else None, "cwd": cwd, **row} for n, row in enumerate(rows)
    )
    return "".join(json.dumps(row) + "\n" for row in linked)


def imported_text(folder, rows, cwd="/home/casey/shop", **options):
    (folder / "session.jsonl").write_text(transcript(rows, cwd))
    return import_file(folder / "session.jsonl", ImportOptions(folder=folder, **options)).text


def imported(folder, rows, cwd="/home/casey/shop", **options):
    return parse_yaml(imported_text(folder, rows, cwd, **options), "case.yaml")[0].data[0]
