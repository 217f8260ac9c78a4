"""The rows that need no fault, and so run on real hosts too."""

import sys
from collections import Counter, defaultdict
from functools import partial
from math import ceil
from typing import Callable, Iterator, Mapping, NamedTuple

from harness import LabError
from support import Record

from . import outside
from .figures import Figure, Samples, Target
from .plan import KIB, MIB, Plan, interleave, require, size_text
from .sites import BARE, OURS, Client, Site

Contenders = Mapping[str, Callable[[], float]]


class Load(NamedTuple):
    size: int
    window: int
    turns: int  # Short turns, and many: the machine's speed drifts.
    # For the outside programs in the lab.
    messages: int
    round_trips: int


LOADS = [Load(64, 64, 21, 2000, 300), Load(64 * KIB, 16, 15, 64, 30), Load(4 * MIB, 2, 7, 5, 2)]
TURN_MS = 200
# An outside program starts afresh for each sample, so it runs in only one round of so many.
OUTSIDE_EVERY = 7
CONNECTS_A_TURN = 5
CROWD = 1000
# The bare program is tried both ways: the CM loses requests when too many arrive at once.
BARE_WINDOW = 64


def compare(plan: Plan, title: str, unit: str, target: Target, rounds: int, own: Contenders,
            others: Contenders) -> Figure:
    """An outside program that fails or hangs costs only its own sample, and is named."""
    samples: dict[str, Samples] = defaultdict(list)
    failures: Counter[str] = Counter()
    for done in range(0, rounds, OUTSIDE_EVERY):
        for name, values in interleave(min(OUTSIDE_EVERY, rounds - done), own).items():
            samples[name] += values
        for name, run in others.items() if plan.outside else ():
            try:
                value = run()
            except LabError as error:
                print(f"{name}: {error}", file=sys.stderr)
                failures[name] += 1
            else:
                samples[name].append(value)
    runs = ceil(rounds / OUTSIDE_EVERY)
    note = "; ".join(f"{name} gave no result in {count} of {runs} runs"
                     for name, count in failures.items())
    return Figure(title, unit, samples.pop(OURS), target, dict(samples), note)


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


def throughput(plan: Plan, site: Site) -> Iterator[Figure]:
    """A stream of SENDs of 64 B, 64 KiB and 4 MiB"""
    def turn(client: Client, load: Load) -> float:
        return rate(client.do("send", load.size, load.window, TURN_MS))

    clients = start_both(site, "send", 4 * KIB, 16, TURN_MS)
    for load in LOADS:
        yield compare(
            plan, f"Throughput at {size_text(load.size)}", "MB/s", Target(0.97, at_least=True),
            plan.rounds_or(load.turns),
            {name: partial(turn, client, load) for name, client in clients.items()},
            {"ib_send_bw": partial(outside.send_bandwidth, site, load.size, load.window,
                                   load.messages)})


def latency(plan: Plan, site: Site) -> Iterator[Figure]:
    """Half the round trip of a SEND, at the same sizes"""
    def turn(client: Client, load: Load) -> float:
        return client.do("latency", load.size, TURN_MS)["mean_seconds"] * 1e6

    clients = start_both(site, "latency", 4 * KIB, TURN_MS)
    for load in LOADS:
        yield compare(
            plan, f"Latency at {size_text(load.size)}", "µs", Target(1.03),
            plan.rounds_or(load.turns),
            {name: partial(turn, client, load) for name, client in clients.items()},
            {"ib_send_lat": partial(outside.send_latency, site, load.size, load.round_trips),
             "fi_pingpong": partial(outside.pingpong, site, load.size, load.round_trips)})


def connect_ms(client: Client) -> float:
    return client.do("connect", CONNECTS_A_TURN)["seconds"] * 1e3


def connect(plan: Plan, site: Site) -> Iterator[Figure]:
    """One connect to a known peer"""
    clients = start_both(site, "connect", 2)
    yield compare(plan, "Connect to a known peer", "ms", Target(1.5), plan.rounds_or(14),
                  {name: partial(connect_ms, client) for name, client in clients.items()},
                  {"cmtime": partial(outside.cmtime, site, 1)})


def start_for_crowd(site: Site, name: str) -> Client:
    """With one connection open, so that the peer is known and the shared CQ exists."""
    client = site.start(name)
    client.do("open", 1, 1)
    site.settle()
    return client


def open_ms(site: Site, name: str, count: int, window: int) -> float:
    with site.scene():
        return start_for_crowd(site, name).do("open", count, window)["seconds"] * 1e3


def bare_openings(site: Site) -> Contenders:
    return {f"{BARE}, all at once": partial(open_ms, site, BARE, CROWD, CROWD),
            f"{BARE}, {BARE_WINDOW} at once": partial(open_ms, site, BARE, CROWD, BARE_WINDOW)}


def open_crowd(plan: Plan, site: Site) -> Iterator[Figure]:
    """Opening 1,000 connections"""
    def cmtime() -> float:
        site.settle()
        return outside.cmtime(site, CROWD)

    yield compare(
        plan, f"Opening {CROWD:,} connections", "ms", Target(1.5), plan.rounds_or(3),
        {OURS: partial(open_ms, site, OURS, CROWD, CROWD), **bare_openings(site)},
        {"cmtime": cmtime})
