"""Other people's programs as baselines: perftest, fi_pingpong and cmtime."""

import re
import time
from contextlib import ExitStack
from math import inf
from typing import Callable, Sequence

from harness import LabError, now

from .plan import KIB, MIB
from .sites import Site

# None of the servers says when it listens, so the client tries until then.
START_SECONDS = 15
START_PAUSE = 0.5
RUN_SECONDS = 30
# With --events, ib_send_lat can miss a completion and sleep for ever.
SLEEPING_LATENCY_SECONDS = 5
# cmtime has two completion channels for each connection.
MANY_FILES = ["sh", "-c", 'ulimit -n "$(ulimit -Hn)" && exec "$@"', "sh"]
CMTIME_STEPS = ("create id", "resolve addr", "resolve route", "create qp", "connect")


def result_line(output: str, heading: str) -> list[str]:
    """The words of the line under the one with that heading."""
    found = re.search(rf"{re.escape(heading)}.*\n(.+)", output)
    if not found:
        raise ValueError(f"there is no line under {heading}")
    return found[1].split()


def measured(value: float) -> float:
    """Under emulation perftest now and then prints inf, and still succeeds."""
    if not 0 < value < inf:
        raise LabError(f"it reported {value}")
    return value


def parse_bandwidth(output: str) -> float:
    """MB/s. Each of perftest's two rates is rounded to nothing at one end of the sizes."""
    size, _, _, mebibytes, million_messages = map(float, result_line(output, "BW average"))
    return million_messages * size if size < 4 * KIB else mebibytes * MIB / 1e6


def parse_latency(output: str) -> float:
    return float(result_line(output, "t_avg[usec]")[5])


def parse_pingpong(output: str) -> float:
    return float(result_line(output, "usec/xfer")[6])


def parse_cmtime(output: str) -> float:
    """Milliseconds until all are connected. It prints times even if some were refused."""
    totals = dict(re.findall(r"^(\w[\w ]*?) *: *([\d.]+)", output, re.M))
    if "error" in output or not totals.keys() >= set(CMTIME_STEPS):
        raise ValueError("not every connection was made")
    return sum(float(totals[step]) for step in CMTIME_STEPS)


def run_pair(site: Site, server: Sequence[object], client: Sequence[object],
             parse: Callable[[str], float], seconds: float = RUN_SECONDS) -> float:
    with ExitStack() as stack:
        stack.callback(site.settle)  # Keeps its teardown out of the next turn.
        stack.enter_context(site.scope())
        serving = site.b.spawn(server)
        deadline = now() + START_SECONDS
        while True:
            time.sleep(START_PAUSE)
            process = site.a.spawn(client)
            try:
                if process.wait(seconds) == 0:
                    return measured(parse(process.result().out))
                complaint = "it failed"
            except ValueError as error:
                complaint = str(error)
            if now() > deadline:
                raise LabError(f"{complaint}\n{process.transcript(20)}\n{serving.transcript(20)}")


def perftest(site: Site, program: str, size: int, count: int, *options: object) -> list[object]:
    return [program, "--rdma_cm", "--CPU-freq", "--size", size,
            "--iters", max(count * site.speed, 5), *options]


def send_bandwidth(site: Site, size: int, window: int, count: int) -> float:
    command = perftest(site, "ib_send_bw", size, count, "--tx-depth", window, "--noPeak",
                       "--cq-mod", max(window // 4, 1), *["--events"] * (not site.spin))
    return run_pair(site, command, [*command, site.address], parse_bandwidth)


def write_bandwidth(site: Site, wrapper: Sequence[str], size: int, count: int) -> float:
    """On the lab's first rail, with perftest's own exchange."""
    command = [*wrapper, "ib_write_bw", "--ib-dev", "rxe0", "--gid-index", 1, "--CPU-freq",
               "--noPeak", "--size", size, "--iters", count]
    return run_pair(site, command, [*command, site.address], parse_bandwidth)


def send_latency(site: Site, size: int, count: int) -> float:
    # With --events, it hangs on Soft-RoCE at 64 KiB.
    sleeps = not site.spin and size <= KIB
    command = perftest(site, "ib_send_lat", size, count, *["--events"] * sleeps)
    return run_pair(site, command, [*command, site.address], parse_latency,
                    SLEEPING_LATENCY_SECONDS if sleeps else RUN_SECONDS)


def pingpong(site: Site, size: int, count: int) -> float:
    command = ["fi_pingpong", "-p", "verbs", "-e", "msg", "-S", size, "-I", count * site.speed]
    return run_pair(site, command, [*command, site.address], parse_pingpong)


def cmtime(site: Site, count: int) -> float:
    return run_pair(site, [*MANY_FILES, "cmtime"],
                    [*MANY_FILES, "cmtime", "-s", site.address, "-c", count], parse_cmtime)
