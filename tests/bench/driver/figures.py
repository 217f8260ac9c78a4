"""A measured figure, and whether it meets its target. No I/O."""

from dataclasses import asdict, dataclass, field
from math import comb
from statistics import median, quantiles
from typing import Any

Samples = list[float]
FEWEST_FOR_CONFIDENCE = 6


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


def median_interval(samples: Samples) -> tuple[float, float]:
    """With 95% confidence, for any distribution. Too few give their range, with less."""
    ordered, count = sorted(samples), len(samples)
    dropped, ways_below = 0, 1
    while (ways_below := ways_below + comb(count, dropped + 1)) * 40 <= 2 ** count:
        dropped += 1
    return ordered[dropped], ordered[-1 - dropped]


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
    # For a baseline that did not run in every round: ours at the time of each of its samples.
    beside: dict[str, Samples] = field(default_factory=dict)

    def ratios(self, baseline: str) -> Samples:
        """Pair by pair where there are pairs, which cancels the machine's drift."""
        ours, theirs = self.beside.get(baseline, self.ours), self.baselines[baseline]
        if len(theirs) != len(ours):
            theirs = [median(theirs)] * len(ours)
        return [own / other for own, other in zip(ours, theirs)]

    def best_baseline(self) -> str | None:
        """The baseline against which rdmad looks worst."""
        worst = min if self.target and self.target.at_least else max
        ratios = {name: median(self.ratios(name)) for name in self.baselines}
        return worst(ratios, key=ratios.__getitem__) if ratios else None

    def verdict(self, target: Target) -> dict[str, Any]:
        """A pass is clear if it is so against every baseline, and a miss if against any."""
        series = [self.ratios(name) for name in self.baselines] or [self.ours]
        ends = [[target.holds_for(end) for end in median_interval(each)] for each in series]
        return {**asdict(target),
                "met": all(target.holds_for(median(each)) for each in series),
                "clear": all(map(all, ends)) or not all(map(any, ends))}

    def as_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "unit": self.unit,
            "ours": summary(self.ours),
            "baselines": {name: {**summary(samples), "ratio": median(self.ratios(name)),
                                 "ratio_interval": median_interval(self.ratios(name)),
                                 "pairs": len(self.ratios(name))}
                          for name, samples in self.baselines.items()},
            "best_baseline": self.best_baseline(),
            "target": self.target and self.verdict(self.target),
            "note": self.note,
        }
