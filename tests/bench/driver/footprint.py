"""The rows that measure the memory and CPU of open connections. They need fresh daemons."""

import re
import time
from functools import partial
from typing import Iterator

from harness import Host, Process, now

from .figures import Figure, Samples, Target
from .plan import KIB, Plan
from .sites import OURS, Client, LabSite
from .speed import start_for_many

IDLE_SECONDS = 3
# "Does not grow", with room for where the window falls between heartbeats.
NO_GROWTH = Target(1.1)


def anonymous_bytes(host: Host, process: Process) -> int:
    rollup = host.read(f"/proc/{process.pid}/smaps_rollup")
    return int(re.findall(r"^Anonymous:\s+(\d+)", rollup, re.M)[0]) * KIB


def memory(site: LabSite, client: Client) -> list[tuple[int, int]]:
    """Per host: the daemon's memory, its state file on tmpfs, and the application's memory."""
    return [(anonymous_bytes(host, daemon)
             + int(host.run(["stat", "--format=%s", "/run/rdmad/ledger"]).out),
             anonymous_bytes(host, application))
            for host, daemon, application in zip(site.lab.hosts, site.daemons,
                                                 (client.process, client.server))]


def cost_of_each(site: LabSite, count: int) -> dict[str, float]:
    site.prepare()
    client = start_for_many(site, OURS)
    before = memory(site, client)
    seconds = client.do("open", count, count)["seconds"]
    site.settle()
    grown = [(new[0] - old[0], new[1] - old[1]) for old, new in zip(before, memory(site, client))]
    return {"time": seconds * 1e3 / count,
            "memory": max(daemon + application for daemon, application in grown) / KIB / count,
            "daemon": max(daemon for daemon, _ in grown) / KIB / count}


def scale(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """Time and memory for 4,000 connections against 400, and the daemon's memory"""
    def series(count: int, key: str) -> Samples:
        return [costs[count][key] for costs in rounds]

    few, many = 400, 4000
    rounds = [{count: cost_of_each(site, count) for count in (few, many)}
              for _ in range(plan.rounds_or(2))]
    for key, title, unit in ("time", "Time to open", "ms"), ("memory", "Memory for", "KiB"):
        yield Figure(f"{title} each of {many:,} connections", unit, series(many, key), Target(1.5),
                     {f"each of {few}": series(few, key)})
    yield Figure(f"Daemon memory for each of {many:,} connections", "KiB", series(many, "daemon"),
                 Target(4))


def cpu_ns(host: Host, process: Process) -> int:
    tasks = f"/proc/{process.pid}/task"
    return sum(int(host.read(f"{tasks}/{task}/schedstat").split()[0])
               for task in host.listdir(tasks))


def packets_sent(host: Host) -> int:
    return sum(int(host.read(f"/sys/class/net/{name}/statistics/tx_packets"))
               for name in host.listdir("/sys/class/net") if name != "lo")


def idle_rates(site: LabSite, client: Client) -> dict[str, float]:
    meters = {
        "cpu": [partial(cpu_ns, host, process) for host, process in
                [*zip(site.lab.hosts, site.daemons), (site.a, client.process),
                 (site.b, client.server)]],
        "packets": [partial(packets_sent, host) for host in site.lab.hosts],
    }
    site.settle()
    before = {meter: (meter(), now()) for group in meters.values() for meter in group}
    time.sleep(IDLE_SECONDS)
    return {key: sum((meter() - before[meter][0]) / (now() - before[meter][1]) for meter in group)
            for key, group in meters.items()}


def idle(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """Idle CPU and packets with 1,000 connections against 10"""
    few, many = 10, 1000
    rates: dict[int, list[dict[str, float]]] = {few: [], many: []}
    for _ in range(plan.rounds_or(2)):
        site.prepare()
        client = start_for_many(site, OURS)
        site.await_both_paths()
        for count, more in (few, few - 1), (many, many - few):
            client.do("open", more, more)
            rates[count].append(idle_rates(site, client))
    for key, title, unit, factor in (("cpu", "CPU", "ms a second", 1e-6),
                                     ("packets", "packets", "a second", 1)):
        ours, theirs = ([rate[key] * factor for rate in rates[count]] for count in (many, few))
        yield Figure(f"Idle {title} of both hosts with {many:,} connections", unit, ours, NO_GROWTH,
                     {f"with {few}": theirs})
