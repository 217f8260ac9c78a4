"""The rows that count work on this machine, and need no network."""

import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

from .figures import Figure, Target
from .plan import Plan, require

RAW_OPERATIONS = ["send", "write", "receive"]
# By bench-instructions' mode and operation.
MANAGED_CASES = {
    ("managed", "send"): "SEND", ("managed", "write"): "WRITE", ("managed", "receive"): "receive",
    ("managed", "inline"): "inline SEND of 64 B", ("managed", "read"): "READ",
    ("managed", "atomic"): "atomic", ("managed", "gather"): "SEND of 2 SGEs",
    ("managed", "scatter"): "receive of 2 SGEs", ("grouped", "send"): "SEND in a shared group",
    ("pooled", "receive"): "receive of a group's SRQ",
}
INSTRUCTIONS_OVER_BARE = {1: 120, 16: 60}
# These have a higher target when they are posted alone.
RARER_CASES = {("managed", "atomic"), ("managed", "gather"), ("managed", "scatter"),
               ("grouped", "send"), ("pooled", "receive")}
RARER_INSTRUCTIONS_OVER_BARE = INSTRUCTIONS_OVER_BARE | {1: 160}
REPEATS = 1024
ALLOCATOR = re.compile(r"malloc|calloc|realloc|memalign|aligned_alloc|^(_int_|c)?free$|mmap|brk")
PROFILE_SECONDS = 120

CORE_SCALES = [(10, 1000), (100, 10000), (1000, 100000)]
PHASES = {"open": "opening", "idle": "idle", "outage": "losing a rail", "return": "its return"}
FLAT = 1.25
CORE_SECONDS = 600


@dataclass
class Profile:
    instructions: Counter[str]  # By function, without its callees.
    system_calls: int


def parse_profile(text: str) -> Profile:
    instructions: Counter[str] = Counter()
    system_calls: Counter[str] = Counter()
    function, of_call = "", False
    for line in text.splitlines():
        if line.startswith("fn="):
            function = line[3:]
        elif line[:1].isdigit() and not of_call:
            _, executed, called, *_ = [*line.split(), "0", "0"]
            instructions[function] += int(executed)
            system_calls[function] += int(called)
        of_call = line.startswith("calls=")
    # Callgrind counts system calls even while it is toggled off, but not their instructions.
    return Profile(+instructions, sum(system_calls[function] for function in +instructions))


def output_of(command: Sequence[object], timeout: float,
              variables: Mapping[str, str] | None = None) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          timeout=timeout, env={**os.environ, **(variables or {})})
    require(done.returncode == 0, f"{' '.join(done.args)} failed\n{done.stdout}{done.stderr}")
    return done.stdout


def callgrind(command: Sequence[object], function: str,
              variables: Mapping[str, str] | None = None) -> Profile:
    with tempfile.NamedTemporaryFile("r") as file:
        output_of(["valgrind", "--quiet", "--tool=callgrind", f"--toggle-collect={function}",
                   "--collect-systime=yes", "--compress-strings=no", "--compress-pos=no",
                   f"--callgrind-out-file={file.name}", *command], PROFILE_SECONDS, variables)
        return parse_profile(Path(file.name).read_text())


def cost_of_repeats(command: Sequence[object],
                    variables: Mapping[str, str] | None = None) -> Profile:
    """Of REPEATS batches: the difference of two runs, so that setting up cancels out."""
    short, long = (callgrind([*command, repeats], "measure", variables)
                   for repeats in (REPEATS, 2 * REPEATS))
    require(long.instructions["measure"], "callgrind counted nothing in measure()")
    return Profile(long.instructions - short.instructions, long.system_calls - short.system_calls)


@cache
def steady_cost(programs: Path, mode: str, operation: str, batch: int) -> Profile:
    return cost_of_repeats([programs / "bench-instructions", mode, operation, batch])


def side_effects(subject: str, profiles: Iterable[Profile]) -> Iterator[Figure]:
    system_calls = allocating = 0
    for profile in profiles:
        system_calls += profile.system_calls
        allocating += sum(count for function, count in profile.instructions.items()
                          if ALLOCATOR.search(function))
    yield Figure(f"{subject}: system calls, which a contended lock would make", "",
                 [system_calls], Target(0))
    yield Figure(f"{subject}: instructions in the allocator", "", [allocating], Target(0))


def over_bare(programs: Path, mode: str, operation: str, batch: int) -> float:
    """The instructions that the library adds to one request and its completion."""
    bare, ours = (steady_cost(programs, each, operation, batch) for each in ("bare", mode))
    return (ours.instructions.total() - bare.instructions.total()) / (REPEATS * batch)


def raw(plan: Plan) -> Iterator[Figure]:
    """Raw mode's instructions (callgrind)"""
    extra: Counter[str] = Counter()
    for operation in RAW_OPERATIONS:
        bare, ours = (steady_cost(plan.programs, mode, operation, 1) for mode in ("bare", "raw"))
        extra += ours.instructions - bare.instructions
    yield Figure("Raw mode: instructions of ours in a post and its poll", "",
                 [extra.total() / REPEATS], Target(0), note=", ".join(extra))


def instructions(plan: Plan) -> Iterator[Figure]:
    """Managed mode's instructions, system calls and allocations (callgrind)"""
    cases = [(case, batch) for case in MANAGED_CASES for batch in INSTRUCTIONS_OVER_BARE]
    for (mode, operation), batch in cases:
        over = over_bare(plan.programs, mode, operation, batch)
        title = MANAGED_CASES[mode, operation] + f", in batches of {batch}" * (batch > 1)
        targets = (RARER_INSTRUCTIONS_OVER_BARE if (mode, operation) in RARER_CASES
                   else INSTRUCTIONS_OVER_BARE)
        yield Figure(f"Managed {title}: instructions over bare verbs", "", [over],
                     Target(targets[batch]))
    yield from side_effects("Managed mode", (steady_cost(plan.programs, *case, batch)
                                             for case, batch in cases))


def simulate(program: Path, scale: tuple[int, int]) -> dict[str, dict[str, Any]]:
    phases = map(json.loads, output_of([program, *scale], CORE_SECONDS).splitlines())
    return {phase["type"]: phase for phase in phases}


def core(plan: Plan) -> Iterator[Figure]:
    """The daemon's core in simulation, with up to 1,000 peers and 100,000 connections"""
    scales = [(1, 10), (4, 40)] if plan.smoke else CORE_SCALES
    runs = [simulate(plan.programs / "bench-core-blocks", scale) for scale in scales]
    peers, connections = scales[-1]
    timed = simulate(plan.programs / "bench-core", scales[-1])
    for phase, title in PHASES.items():
        *smaller, largest = ([run[phase]["blocks"] / run[phase]["events"]] for run in runs)
        yield Figure(f"Core with {peers:,} peers and {connections:,} connections, {title}: "
                     "work per event", "blocks", largest, Target(FLAT),
                     {f"{scale[0]:,} and {scale[1]:,}": work
                      for scale, work in zip(scales, smaller)},
                     f"{timed[phase]['events']:,} events in "
                     f"{timed[phase]['nanoseconds'] / 1e9:.2f} s")
    outage, back = timed["outage"], timed["return"]
    yield Figure("Core: attempts that failed, over a rail's loss and return", "",
                 [sum(phase["attempts"] - phase["successes"] for phase in (outage, back))],
                 Target(0), note=f"{outage['successes'] + back['successes']:,} succeeded, up to "
                 f"{max(outage['most_handshakes'], back['most_handshakes']):,} at once")
    yield Figure("Core: dials to each peer while the rail is lost", "a second",
                 [outage["dials"] / peers / outage["simulated_seconds"]])
