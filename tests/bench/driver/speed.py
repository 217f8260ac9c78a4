"""The rows that need no fault, and so run on real hosts too."""

import sys
from collections import Counter, defaultdict
from functools import partial
from math import ceil
from statistics import mean
from typing import Callable, Iterator, Mapping, NamedTuple

from harness import LabError
from support import Record

from . import outside
from .figures import Figure, Samples, Target
from .plan import KIB, MIB, Plan, in_turn, require, size_text
from .sites import BARE, OURS, Client, Site

Contenders = Mapping[str, Callable[[], float]]


class Load(NamedTuple):
    size: int
    turn_ms: int  # Short turns, and many: the machine's speed drifts.
    rounds: int
    outside_count: int  # Of messages or round trips, in the lab.
    outside_every: Mapping[str, int]  # More often for one that comes close.
    window: int = 1


STREAMS = [Load(64, 60, 210, 2000, {"ib_send_bw": 14}, window=64),
           Load(64 * KIB, 100, 84, 64, {"ib_send_bw": 14}, window=16),
           Load(4 * MIB, 100, 30, 5, {"ib_send_bw": 5}, window=2)]
ECHOES = [Load(64, 30, 360, 300, {"ib_send_lat": 30, "fi_pingpong": 120}),
          Load(64 * KIB, 60, 180, 30, {"ib_send_lat": 60, "fi_pingpong": 60}),
          Load(4 * MIB, 100, 36, 2, {"ib_send_lat": 18, "fi_pingpong": 18})]
# An outside program starts afresh for each sample, so it runs in only one round of so many.
OUTSIDE_EVERY = 7
# Its sample is paired with the mean of ours in so many rounds on either side.
NEIGHBOURS = 3
WARM_UP_MS = 200
CONNECTS_A_TURN = 5
MANY = 1000
# The bare program is tried both ways: the CM loses requests when too many arrive at once.
BARE_WINDOW = 64


def spread(rounds: int, every: int) -> set[int]:
    """The rounds that an outside program follows: the middle one of each equal share."""
    runs = ceil(rounds / every)
    return {(2 * run + 1) * rounds // (2 * runs) for run in range(runs)}


def compare(plan: Plan, title: str, unit: str, target: Target, rounds: int, own: Contenders,
            others: Contenders, every: Mapping[str, int] | None = None) -> Figure:
    """An outside program that fails or hangs costs only its own sample, and is named."""
    due = {name: spread(rounds, every[name] if every else OUTSIDE_EVERY)
           for name in others if plan.outside}
    samples: dict[str, Samples] = defaultdict(list)
    ran_after: dict[str, list[int]] = defaultdict(list)
    failures: Counter[str] = Counter()
    for turn in range(rounds):
        for name in in_turn(turn, own):
            samples[name].append(own[name]())
        for name in (name for name in due if turn in due[name]):
            try:
                value = others[name]()
            except LabError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failures[name] += 1
            else:
                samples[name].append(value)
                ran_after[name].append(turn + 1)
    ours = samples.pop(OURS)
    beside = {name: [mean(ours[max(done - NEIGHBOURS, 0):done + NEIGHBOURS]) for done in places]
              for name, places in ran_after.items()}
    note = "; ".join(f"{name} gave no result in {count} of {len(due[name])} runs"
                     for name, count in failures.items())
    return Figure(title, unit, ours, target, dict(samples), note, beside)


def start_both(site: Site, warm_up: str, *numbers: int) -> dict[str, Client]:
    """The warm-up makes the peer a known one, and has the emulator translate the code."""
    clients = {name: site.start(name) for name in (OURS, BARE)}
    for client in clients.values():
        client.do(warm_up, *numbers)
    site.settle()
    return clients


def rate(stream: Record) -> float:
    require(not stream["failed"], f"a stream failed: {stream}")
    return stream["bytes"] / stream["seconds"] / 1e6


def start_keeping(site: Site, warm_up: str, *numbers: int) -> dict[str, Client]:
    """With one connection each for all turns, so that no turn overlaps another's close."""
    clients = start_both(site, "keep")
    for client in clients.values():
        client.do(warm_up, *numbers)
    site.settle()
    return clients


def throughput(plan: Plan, site: Site) -> Iterator[Figure]:
    """A stream of SENDs of 64 B, 64 KiB and 4 MiB"""
    def turn(client: Client, load: Load) -> float:
        return rate(client.do("send", load.size, load.window, load.turn_ms))

    clients = start_keeping(site, "send", 4 * KIB, 16, WARM_UP_MS)
    for load in STREAMS:
        yield compare(
            plan, f"Throughput at {size_text(load.size)}", "MB/s", Target(0.97, at_least=True),
            plan.rounds_or(load.rounds),
            {name: partial(turn, client, load) for name, client in clients.items()},
            {"ib_send_bw": partial(outside.send_bandwidth, site, load.size, load.window,
                                   load.outside_count)}, load.outside_every)


def latency(plan: Plan, site: Site) -> Iterator[Figure]:
    """Half the round trip of a SEND, at the same sizes"""
    def turn(client: Client, load: Load) -> float:
        return client.do("latency", load.size, load.turn_ms)["mean_seconds"] * 1e6

    clients = start_keeping(site, "latency", 4 * KIB, WARM_UP_MS)
    for load in ECHOES:
        yield compare(
            plan, f"Latency at {size_text(load.size)}", "µs", Target(1.03),
            plan.rounds_or(load.rounds),
            {name: partial(turn, client, load) for name, client in clients.items()},
            {"ib_send_lat": partial(outside.send_latency, site, load.size, load.outside_count),
             "fi_pingpong": partial(outside.pingpong, site, load.size, load.outside_count)},
            load.outside_every)


def connect_ms(client: Client) -> float:
    return client.do("connect", CONNECTS_A_TURN)["seconds"] * 1e3


def connect(plan: Plan, site: Site) -> Iterator[Figure]:
    """One connect to a known peer"""
    clients = start_both(site, "connect", 2)
    yield compare(plan, "Connect to a known peer", "ms", Target(1.5), plan.rounds_or(42),
                  {name: partial(connect_ms, client) for name, client in clients.items()},
                  {"cmtime": partial(outside.cmtime, site, 1)})


def start_for_many(site: Site, name: str) -> Client:
    """With one connection open, so that the peer is known and the shared CQ exists."""
    client = site.start(name)
    client.do("open", 1, 1)
    site.settle()
    return client


def open_ms(site: Site, name: str, count: int, window: int) -> float:
    with site.scope():
        return start_for_many(site, name).do("open", count, window)["seconds"] * 1e3


def bare_openings(site: Site) -> Contenders:
    return {f"{BARE}, all at once": partial(open_ms, site, BARE, MANY, MANY),
            f"{BARE}, {BARE_WINDOW} at once": partial(open_ms, site, BARE, MANY, BARE_WINDOW)}


def open_many(plan: Plan, site: Site) -> Iterator[Figure]:
    """Opening 1,000 connections"""
    def cmtime() -> float:
        site.settle()
        return outside.cmtime(site, MANY)

    yield compare(
        plan, f"Opening {MANY:,} connections", "ms", Target(1.5), plan.rounds_or(7),
        {OURS: partial(open_ms, site, OURS, MANY, MANY), **bare_openings(site)},
        {"cmtime": cmtime})
