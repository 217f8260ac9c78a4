"""The settings of a benchmark run, and helpers that all rows use."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping

from harness import LabError

from .figures import Samples

KIB, MIB = 1 << 10, 1 << 20


@dataclass
class Plan:
    programs: Path
    rounds: int | None = None  # Each row has its own default.
    alarm_seconds: int = 600
    smoke: bool = False  # The core row does only enough to show that it works.
    outside: bool = True  # Whether perftest, cmtime and fi_pingpong run.
    timeline: dict[str, Any] = field(default_factory=dict)  # Left by the row that is plotted.

    def rounds_or(self, default: int) -> int:
        return self.rounds or default


def in_turn(turn: int, names: Iterable[str]) -> list[str]:
    """Every other round runs backwards, so that nobody always comes first."""
    return list(names)[::-1 if turn % 2 else 1]


def interleave(rounds: int, contenders: Mapping[str, Callable[[], float]]) -> dict[str, Samples]:
    samples: dict[str, Samples] = {name: [] for name in contenders}
    for turn in range(rounds):
        for name in in_turn(turn, contenders):
            samples[name].append(contenders[name]())
    return samples


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise LabError(complaint)


def size_text(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB" if size >= KIB \
        else f"{size} B"
