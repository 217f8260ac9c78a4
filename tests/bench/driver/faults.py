"""The rows that break the lab's network. Each checks that its fault really happened."""

import re
import time
from functools import partial
from typing import Callable, Iterator

from harness import Host
from support import Record, start_daemons

from .figures import Figure, Target
from .plan import KIB, MIB, Plan, interleave, require
from .sites import ADOPTED, ANSWER_SECONDS, BARE, OURS, Client, LabSite, idle_shares
from .speed import MANY, bare_openings, connect_ms, rate, start_for_many

# One small WRITE at a time, so that the longest gap between completions is the stall.
PULSE = (64, 1)
STREAM = (64 * KIB, 4)
COPY, COPY_PORT, COPY_SECONDS = (MIB, 16), 7010, 1.5
HICCUP_SECONDS = 0.2
STEADY_SECONDS = 0.3
LOSS_TURN_MS = 2000
PLOT_BEFORE, PLOT_OUTAGE, PLOT_AFTER = 1.5, 5.0, 5.0
PLOT_BINS_JOINED = 2
ALARMS = ("path.down", "connection.down", "connection.stalled")


def begin_watch(client: Client, load: tuple[int, int]) -> float:
    return client.expect("flowing", ANSWER_SECONDS, client.begin("watch", *load)).at


def end_watch(client: Client, flowing: float) -> Record:
    """What is outstanding must complete or fail first, so this waits out any stall."""
    client.begin("")
    return client.expect("watch", ANSWER_SECONDS, flowing)


def warm_up(site: LabSite, client: Client, standby: bool = True) -> None:
    """The daemon brings up a standby path while a connection is open, and then keeps it."""
    flowing = begin_watch(client, PULSE)
    if standby:
        site.await_both_paths()
    end_watch(client, flowing)
    site.settle()


def start_warm(site: LabSite, name: str) -> Client:
    client = site.start(name)
    warm_up(site, client, standby=name != BARE)
    return client


def stall_ms(site: LabSite, client: Client, strike: Callable[[], object],
             lands_on: str | None) -> float:
    """The connection must recover once, on that device. With none, it must fail."""
    flowing = begin_watch(client, PULSE)
    if client.name == ADOPTED:
        site.await_device("rxe0")  # It is ready once it is matched.
    time.sleep(STEADY_SECONDS)
    strike()
    time.sleep(STEADY_SECONDS)  # Asking sooner would take the CPU from the recovery.
    if lands_on:
        site.await_device(lands_on)
    watch = end_watch(client, flowing)
    # Only a managed connection tells its program of a recovery.
    require((watch["failed"], watch["downs"]) == (not lands_on, int(client.name == OURS)),
            f"the fault did not strike once: {watch}")
    return watch["longest_gap_seconds"] * 1e3


def silent_stall_ms(site: LabSite, name: str) -> float:
    site.prepare()
    return stall_ms(site, start_warm(site, name), partial(site.b.drop_all, "eth0"),
                    None if name == BARE else "rxe1")


def silent(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """The stall when a cable goes silent and a second rail lives"""
    turns = {name: partial(silent_stall_ms, site, name) for name in (OURS, BARE)}
    turns[OURS]()  # For the emulator to translate the code.
    samples = interleave(plan.rounds_or(6), turns)
    yield Figure("Stall when a cable goes silent", "ms", samples[OURS], Target(0.1),
                 {f"{BARE}, until its error": samples[BARE]})


def busy_stall_ms(site: LabSite, name: str) -> float:
    """The pulse shares its cable with a copy in each direction.

    Whether the copies delay a heartbeat depends on the host, so a short drop makes sure of it.
    """
    site.prepare()
    client = start_warm(site, name)
    copies = [site.start_between(name, dialler, acceptor, acceptor.ip, COPY_PORT)
              for dialler, acceptor in ((site.a, site.b), (site.b, site.a))]
    for copy in copies:
        begin_watch(copy, COPY)
    drop = site.b.drop_rdma()
    time.sleep(HICCUP_SECONDS)
    drop.end()
    time.sleep(COPY_SECONDS)
    require(name == BARE or {shown["generation"] for shown in site.ask("status")["connections"]
                             if shown["state"] == "ready"} == {1}, "the short drop moved a copy")
    return stall_ms(site, client, partial(site.b.drop_all, "eth0"),
                    None if name == BARE else "rxe1")


def silent_busy(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """The same stall under a saturating copy"""
    turns = {name: partial(busy_stall_ms, site, name) for name in (OURS, BARE)}
    turns[OURS]()  # For the emulator to translate the code.
    samples = interleave(plan.rounds_or(6), turns)
    yield Figure("Stall when a cable goes silent under a saturating copy", "ms", samples[OURS],
                 Target(0.1), {f"{BARE}, until its error": samples[BARE]})


def planned_round(site: LabSite) -> dict[str, float]:
    """The link-down comes last: on Linux 6.12 it leaves the device's CM dead."""
    def stall(command: str, lands_on: str) -> float:
        warm_up(site, ours)
        return stall_ms(site, ours, partial(site.a.run, command.split()), lands_on)

    site.prepare()
    ours, bare = site.start(OURS), site.start(BARE)
    times = {"a forced reconnect": stall("rdmactl reconnect --all", "rxe0"),
             BARE: connect_ms(bare),
             "a drain": stall("rdmactl drain rxe0", "rxe1")}
    site.a.run(["rdmactl", "drain", "--undo", "rxe0"])
    return times | {"a local link-down": stall("ip link set eth0 down", "rxe1")}


def planned(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """The stall on a forced reconnect, a drain and a local link-down"""
    planned_round(site)  # For the emulator to translate the code.
    rounds = [planned_round(site) for _ in range(plan.rounds_or(11))]
    samples = {name: [times[name] for times in rounds] for name in rounds[0]}
    baselines = {f"{BARE}, one connect": samples.pop(BARE)}
    for cause, stalls in samples.items():
        yield Figure(f"Stall on {cause}", "ms", stalls, Target(2), baselines)


def recover(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """Moving 1,000 connections to the other rail after a link-down"""
    def ours() -> float:
        client = start_for_many(site, OURS)
        client.do("open", MANY - 1, MANY)
        site.await_both_paths()
        site.settle()
        waiting = client.expect("waiting", since=client.begin("recover")).at
        site.a.set_link("eth0", False)
        seconds = client.expect("recover", ANSWER_SECONDS, waiting)["seconds"]
        site.prepare()
        return seconds * 1e3

    samples = interleave(plan.rounds_or(7), {OURS: ours, **bare_openings(site)})
    yield Figure(f"Recovering {MANY:,} connections, against opening them", "ms",
                 samples.pop(OURS), Target(1), samples)


def netem_drops(host: Host) -> int:
    return int(re.findall(r"dropped (\d+)", host.run("tc -s qdisc show dev eth0").out)[0])


def loss(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """4 MiB WRITEs under 1% loss"""
    def turn(client: Client) -> float:
        dropped = netem_drops(site.a)
        stream = client.do("write", 4 * MIB, 1, LOSS_TURN_MS)
        require(netem_drops(site.a) > dropped, "netem dropped nothing")
        failovers.append(stream["downs"])
        return rate(stream)

    failovers: list[int] = []
    clients = {name: start_warm(site, name) for name in (OURS, BARE)}
    site.a.run("tc qdisc add dev eth0 root netem loss 1% limit 10000")
    samples = interleave(plan.rounds_or(9),
                         {name: partial(turn, client) for name, client in clients.items()})
    yield Figure("4 MiB WRITEs under 1% loss", "MB/s", samples.pop(OURS), Target(2, at_least=True),
                 samples)
    yield Figure("Failovers under that loss", "", [sum(failovers)], Target(0))


def curve(watch: Record, until: float) -> list[tuple[float, float]]:
    """After its last bin, a stream that failed carries nothing."""
    width = watch["bin_seconds"] * PLOT_BINS_JOINED
    bins = watch["bins"] + [0] * watch["failed"] * int(until / watch["bin_seconds"])
    sums = [sum(bins[i:i + PLOT_BINS_JOINED])
            for i in range(0, len(bins) - PLOT_BINS_JOINED + 1, PLOT_BINS_JOINED)]
    return [(round((i + 0.5) * width, 3), round(count * STREAM[0] / width / 1e6, 3))
            for i, count in enumerate(sums[:int(until / width)])]


def plot(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """Throughput through a failover and back, for the plot"""
    curves, gaps = {}, {}
    for name in BARE, OURS:
        site.prepare()
        client = start_warm(site, name)
        flowing = begin_watch(client, STREAM)
        time.sleep(PLOT_BEFORE)
        cut = site.b.drop_all("eth0")
        time.sleep(PLOT_OUTAGE)
        outage = [cut.started - flowing, cut.end() - flowing]
        time.sleep(PLOT_AFTER)
        watch = end_watch(client, flowing)
        require(cut.packets() > 0, "the cut dropped nothing")
        curves[name] = curve(watch, PLOT_BEFORE + PLOT_OUTAGE + PLOT_AFTER)
        gaps[name] = watch["longest_gap_seconds"] * 1e3
    plan.timeline = {"curves": {"rdmad, managed": curves[OURS], "bare verbs": curves[BARE]},
                     "outage": outage}
    yield Figure("Longest gap in the plot's stream of 64 KiB WRITEs", "ms", [gaps[OURS]])


def alarms(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """False alarms with the link and the CPUs saturated (only when named)"""
    site.lab.reset()
    daemons = start_daemons(site.lab, *site.daemon_options)
    clients = [site.start(OURS), site.start_between(OURS, site.b, site.a, site.a.ip)]
    flowing = [begin_watch(client, COPY) for client in clients]
    for host in site.lab.hosts:
        host.spawn("while :; do :; done")
    with idle_shares(site.lab.hosts) as idle:
        time.sleep(plan.alarm_seconds)
    ends = [client.begin("") for client in clients]
    rates = [rate(client.expect("watch", ANSWER_SECONDS, end))
             for client, end in zip(clients, ends)]
    require(max(idle) < 0.01, f"the CPUs were not saturated: idle for {idle} of the time")
    require(all(daemon.events.process.running for daemon in daemons), "an event stream ended")
    raised = [event for daemon in daemons for kind in ALARMS
              for event in daemon.events.all(kind, min(flowing))]
    yield Figure(f"False alarms in {plan.alarm_seconds} s with the link and the CPUs saturated", "",
                 [len(raised)], Target(0),
                 note=f"1 MiB WRITEs both ways, at {sum(rates):.1f} MB/s in all")
