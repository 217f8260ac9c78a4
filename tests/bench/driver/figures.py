"""A measured figure, and whether it meets its target. No I/O."""

from dataclasses import asdict, dataclass, field
from statistics import median, quantiles
from typing import Any

Samples = list[float]


@dataclass(frozen=True)
class Target:
    limit: float
    at_least: bool = False

    def holds_for(self, value: float) -> bool:
        return value >= self.limit if self.at_least else value <= self.limit


def quartiles(samples: Samples) -> tuple[float, float]:
    if len(samples) == 1:
        return samples[0], samples[0]
    low, _, high = quantiles(samples, n=4, method="inclusive")
    return low, high


def summary(samples: Samples) -> dict[str, Any]:
    return {"median": median(samples), "quartiles": quartiles(samples), "samples": samples}


@dataclass
class Figure:
    """With baselines, the target is for the ratio to the best of them. Otherwise it is for ours."""

    title: str
    unit: str
    ours: Samples
    target: Target | None = None
    baselines: dict[str, Samples] = field(default_factory=dict)
    note: str = ""

    def ratios(self, baseline: str) -> Samples:
        """Round by round where both ran in every round, which cancels the machine's drift."""
        theirs = self.baselines[baseline]
        if len(theirs) != len(self.ours):
            theirs = [median(theirs)] * len(self.ours)
        return [ours / other for ours, other in zip(self.ours, theirs)]

    def best_baseline(self) -> str | None:
        """The one that we look worst against."""
        worst = min if self.target and self.target.at_least else max
        ratios = {name: median(self.ratios(name)) for name in self.baselines}
        return worst(ratios, key=ratios.__getitem__) if ratios else None

    def as_json(self) -> dict[str, Any]:
        best = self.best_baseline()
        judged = self.ratios(best) if best else self.ours
        verdict = self.target and {
            **asdict(self.target),
            "met": self.target.holds_for(median(judged)),
            "clear": len({self.target.holds_for(end) for end in quartiles(judged)}) == 1,
        }
        return {
            "title": self.title,
            "unit": self.unit,
            "ours": summary(self.ours),
            "baselines": {name: {**summary(samples), "ratio": median(self.ratios(name))}
                          for name, samples in self.baselines.items()},
            "best_baseline": best,
            "target": verdict,
            "note": self.note,
        }
