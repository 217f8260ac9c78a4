"""Every row by name, where it can run, and running one."""

import subprocess
from typing import Any, Callable, Iterator

from harness import LabError, now

from . import adopted_counts, adopted_times, counted, faults, footprint, listing, speed
from .figures import Figure
from .plan import Plan
from .sites import Site

Row = Callable[..., Iterator[Figure]]

ON_THIS_MACHINE: dict[str, Row] = {
    "raw": counted.raw, "instructions": counted.instructions, "core": counted.core,
    "run-instructions": adopted_counts.instructions,
}
ON_ANY_HOSTS: dict[str, Row] = {
    "throughput": speed.throughput, "latency": speed.latency, "connect": speed.connect,
    "open": speed.open_many,
}
IN_THE_LAB: dict[str, Row] = {
    "silent": faults.silent, "silent-busy": faults.silent_busy, "planned": faults.planned,
    "recover": faults.recover, "listing": listing.healing,
    "loss": faults.loss, "plot": faults.plot, "scale": footprint.scale, "idle": footprint.idle,
    "alarms": faults.alarms, "run-throughput": adopted_times.throughput,
    "run-connect": adopted_times.connect, "run-silent": adopted_times.silent,
}
ROWS = ON_THIS_MACHINE | ON_ANY_HOSTS | IN_THE_LAB
ONLY_WHEN_NAMED = {"alarms"}
# The rows of each table in docs/performance.md, by the name in its mark.
TABLES = {
    "the library": [name for name in ROWS if not name.startswith("run-")],
    "run's counts": ["run-instructions"],
    "run's times": [name for name in IN_THE_LAB if name.startswith("run-")],
}


def measure(name: str, plan: Plan, site: Site | None) -> Iterator[Figure]:
    if name in ON_THIS_MACHINE:
        yield from ROWS[name](plan)
        return
    assert site
    site.prepare()
    with site.scope():
        yield from ROWS[name](plan, site)


def run_row(name: str, plan: Plan, site: Site | None) -> dict[str, Any]:
    """A row that breaks keeps the figures that it had, and leaves the other rows to run."""
    row: dict[str, Any] = {"figures": []}
    began, plan.timeline = now(), {}
    try:
        for figure in measure(name, plan, site):
            row["figures"].append(figure.as_json())
    except (LabError, OSError, subprocess.TimeoutExpired) as error:
        row["error"] = str(error)
    if plan.timeline:
        row["timeline"] = plan.timeline
    return row | {"seconds": now() - began}
