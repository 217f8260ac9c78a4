"""Validates events and status against etc/rdmad.schema.json.

The published schema allows keys and values that later versions may add. Here it is made strict, so
that it must describe everything that this version prints.
"""

import json
import re
import weakref
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from harness import Lab, Process

FILE = Path(__file__).parents[3] / "etc/rdmad.schema.json"

seen: dict[str, int] = {}  # How many of each type have been validated.
_lines_checked: weakref.WeakKeyDictionary[Process, int] = weakref.WeakKeyDictionary()


def _close(node: dict[str, Any]) -> dict[str, Any]:
    if "examples" in node:
        node["enum"] = node["examples"]
    if "properties" in node and "type" in node:
        node["additionalProperties"] = False
    return node


@cache
def _validator() -> Draft202012Validator:
    Draft202012Validator.check_schema(json.loads(FILE.read_text()))
    return Draft202012Validator(json.loads(FILE.read_text(), object_hook=_close))


def _shape(value: Any, key: str = "") -> Any:
    """Normalise values that the schema treats alike, so that few documents need validating."""
    if isinstance(value, dict):
        return {name: _shape(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return list({json.dumps(shape): shape for shape in map(_shape, value)}.values())
    if isinstance(value, str) and key in ("time", "closed_at"):
        return re.sub(r"[0-9]", "0", value)
    if isinstance(value, str):
        return re.sub(r"[0-9a-f]+" if key == "message" else r"^[0-9a-f]{32}$", "0" * 32, value)
    return min(value, 0) if type(value) is int and not key.endswith("mtu") else value


@cache
def _complaint(shape: str) -> str | None:
    error = best_match(_validator().iter_errors(json.loads(shape)))
    return error and f"{error.json_path}: {error.message}"


def validate(document: dict[str, Any]) -> None:
    complaint = _complaint(json.dumps(_shape(document)))
    assert not complaint, f"etc/rdmad.schema.json does not allow {complaint}\n{document}"
    kind = document.get("type", "status")
    seen[kind] = seen.get(kind, 0) + 1


def validate_events(lab: Lab) -> None:
    """Every event that a process of the guests has printed since the last call."""
    for process in [process for host in lab.hosts for process in host.processes]:
        fresh = process.lines[_lines_checked.get(process, 0):]
        _lines_checked[process] = _lines_checked.get(process, 0) + len(fresh)
        for line in fresh:
            # A subscriber that was killed may have left half a line.
            if re.fullmatch(r'\{"type":"[^"]*","instance":.*\}', line.text):
                validate(json.loads(line.text))
