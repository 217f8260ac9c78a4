"""A process that prints one JSON object a line, each with a "type"."""

import json
from typing import Any

from harness import Line, Process


class Record(dict):
    """One object. `at` is when it reached the host, on the lab's clock."""

    def __init__(self, line: Line) -> None:
        super().__init__(json.loads(line.text))
        self.at = line.time


class Wanted:
    """A type, and for each named member either its value or a predicate on it."""

    def __init__(self, kind: str, members: dict[str, Any]) -> None:
        self._members = {"type": kind, **members}

    def __call__(self, line: Line) -> bool:
        record = Record(line)
        return all(want(record.get(key)) if callable(want) else record.get(key) == want
                   for key, want in self._members.items())

    def __repr__(self) -> str:
        return repr(self._members)


class Records:
    def __init__(self, process: Process) -> None:
        self.process = process

    def expect(self, kind: str, timeout: float = 10, since: float = 0, **members: Any) -> Record:
        """The first such record. The timeout counts from `since` if that is given."""
        __tracebackhide__ = True
        record = Record(self.process.expect(Wanted(kind, members), timeout, since))
        assert not since or record.at - since <= timeout, (
            f"{record} came after {record.at - since:.3f} s, not within {timeout:g} s")
        return record

    def all(self, kind: str, since: float = 0, **members: Any) -> list[Record]:
        """Every such record so far."""
        wanted = Wanted(kind, members)
        return [Record(line) for line in self.process.lines[:]
                if line.time >= since and wanted(line)]
