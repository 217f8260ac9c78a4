"""The timed rows for rdmactl run. Each checks that the daemons really matched the QPs."""

import signal
import sys
from collections import Counter
from functools import partial
from typing import Iterator

from harness import LabError
from support import Records
from support.adopted import RUN

from . import outside
from .faults import PULSE, begin_watch, end_watch, silent_stall_ms
from .figures import Figure, Target
from .plan import KIB, Plan, in_turn, interleave, require, size_text
from .sites import ADOPTED, BARE, OURS, Client, LabSite
from .speed import connect_ms

# The size, and the WRITEs in one run.
STREAMS = {64: 4000, 64 * KIB: 128}
ALONE, UNDER_RUN = "alone", "under rdmactl run"
STOPPED = "with the daemons stopped"


def throughput(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """ib_write_bw under rdmactl run, at 64 B and 64 KiB"""
    def run(way: str, size: int) -> float | None:
        try:
            return outside.write_bandwidth(site, RUN * (way == UNDER_RUN), size, STREAMS[size])
        except LabError as error:
            print(f"ib_write_bw {way}: {error}", file=sys.stderr)
            return None

    events = Records(site.a.spawn(["rdmactl", "events", "--json", "--snapshot"]))
    since = events.expect("snapshot").at
    for way in UNDER_RUN, ALONE:  # For the emulator to translate the code.
        run(way, min(STREAMS))
    for size in STREAMS:
        matched = len(events.all("connection.up", since, mode="adopted"))
        rounds = [{way: run(way, size) for way in in_turn(turn, (UNDER_RUN, ALONE))}
                  for turn in range(plan.rounds_or(15))]
        failures = Counter(way for rates in rounds for way in rates if not rates[way])
        require(len(events.all("connection.up", since, mode="adopted")) - matched
                >= len(rounds) - failures[UNDER_RUN], "not every QP was matched")
        pairs = [(ours, bare) for rates in rounds
                 if (ours := rates[UNDER_RUN]) and (bare := rates[ALONE])]
        require(pairs, "no round gave both results")
        yield Figure(f"Throughput of ib_write_bw at {size_text(size)}", "MB/s",
                     [ours for ours, _ in pairs], Target(0.95, at_least=True),
                     {ALONE: [bare for _, bare in pairs]},
                     "; ".join(f"{way}, it gave no result in {count} of {len(rounds)} runs"
                               for way, count in failures.items()))


def connect_without_daemons_ms(site: LabSite, client: Client) -> float:
    """The program never waits for a daemon, so this is what it pays where they have another CPU."""
    for daemon in site.daemons:
        daemon.signal(signal.SIGSTOP)
    milliseconds = connect_ms(client)
    for daemon in site.daemons:
        daemon.signal(signal.SIGCONT)
    site.settle()
    return milliseconds


def connect(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """A program's own connect under rdmactl run"""
    clients = {name: site.start(name) for name in (ADOPTED, BARE)}
    flowing = begin_watch(clients[ADOPTED], PULSE)
    site.await_device("rxe0")
    site.await_both_paths()
    end_watch(clients[ADOPTED], flowing)
    for client in clients.values():  # For the emulator to translate the code.
        client.do("connect", 2)
    site.settle()
    turns = {name: partial(connect_ms, client) for name, client in clients.items()}
    turns[STOPPED] = partial(connect_without_daemons_ms, site, clients[ADOPTED])
    samples = interleave(plan.rounds_or(42), turns)
    yield Figure(f"A connect by {BARE}", "ms", samples[ADOPTED], Target(1.2),
                 {ALONE: samples[BARE]})
    yield Figure(f"The same, {STOPPED}", "ms", samples[STOPPED], None, {ALONE: samples[BARE]})


def silent(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """The stall under rdmactl run when a cable goes silent, beside managed mode's"""
    turns = {name: partial(silent_stall_ms, site, name) for name in (ADOPTED, OURS)}
    for turn in turns.values():  # For the emulator to translate the code.
        turn()
    samples = interleave(plan.rounds_or(9), turns)
    yield Figure(f"Stall of {BARE} when a cable goes silent", "ms", samples.pop(ADOPTED), Target(1),
                 samples)
