"""The command line of ./dev bench."""

import argparse
import json
import os
import platform
import re
import shlex
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import Lab, LabError, kernel

from . import plot, report
from .plan import Plan
from .rows import IN_THE_LAB, ON_THIS_MACHINE, ONLY_WHEN_NAMED, ROWS, TABLES, run_row
from .sites import LabSite, RealSite, Site

BUILD = Path("build").absolute()
# It runs in the background, where a question on the terminal would stop it without a word.
SSH = ["ssh", "-o", "BatchMode=yes", "--"]
PAGE = Path("docs/performance.md")
PLOT = PAGE.with_name("failover.svg")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures rdmad beside bare verbs. docs/performance.md is the manual.",
        epilog="rows (* only in the lab):\n" + "\n".join(
            f"  {name + ' *' * (name in IN_THE_LAB):<18}{row.__doc__}"
            for name, row in ROWS.items()))
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW")
    add("--rounds", type=positive, metavar="N", help="samples of each figure")
    add("--alarm-seconds", type=positive, default=Plan.alarm_seconds, metavar="N",
        help="how long the alarms row runs (%(default)s)")
    add("--no-outside", action="store_true", help="leave out perftest, cmtime and fi_pingpong")
    add("--json", type=Path, default=BUILD / "bench.json", metavar="FILE",
        help="where the results go (build/bench.json)")
    add("--rdmad", type=shlex.split, default=[], metavar="OPTIONS",
        help="for the lab's daemons, as in --rdmad='--handshake direct'")
    add("--peer", metavar="ADDRESS", help="run between this host and that one, not in the lab")
    add("--shell", type=shlex.split, metavar="COMMAND",
        help="runs a command on the peer (ssh ADDRESS)")
    add("--spin", action="store_true", help="with --peer: poll the CQs without sleeping")
    add("--publish", type=Path, nargs="+", metavar="FILE",
        help=f"measure nothing, and write these results into {PAGE}")
    options = parser.parse_args()

    possible = [name for name in ROWS if not (options.peer and name in IN_THE_LAB)]
    for name in options.rows:
        if name not in possible:
            parser.error(f"{name} runs only in the lab" if name in ROWS
                         else f"there is no row {name!r}. The rows: {', '.join(ROWS)}")
    if options.rdmad if options.peer else options.shell or options.spin:
        parser.error("--shell and --spin go with --peer, and --rdmad does not")
    options.rows = options.rows or [name for name in possible if name not in ONLY_WHEN_NAMED]
    return options


def describe_machine(peer: str | None) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpus = f"{os.cpu_count()} CPUs ({models[0] if models else platform.machine()})"
    if peer:
        return f"{platform.node()} and {peer}, from Linux {platform.release()} with {cpus}"
    return f"Soft-RoCE in two QEMU guests with Linux {kernel.DEFAULT}, on a host with {cpus}"


def open_site(options: argparse.Namespace, plan: Plan, cleanup: ExitStack) -> Site:
    if options.peer:
        return RealSite(plan.programs, options.peer, options.shell or [*SSH, options.peer],
                        options.spin)
    lab = cleanup.enter_context(Lab(BUILD))
    # QEMU translates code anew at each new address, which would be charged to every fresh process.
    for host in lab.hosts:
        host.write("/proc/sys/kernel/randomize_va_space", "0")
    return LabSite(plan.programs, lab, options.rdmad)


def run(options: argparse.Namespace) -> int:
    plan = Plan(BUILD / "tests/bench", options.rounds, options.alarm_seconds,
                outside=not options.no_outside)
    results: report.Json = {"machine": describe_machine(options.peer), "rows": {}}
    site = None
    options.json.touch()  # Better to fail now than after ten minutes.
    with ExitStack() as cleanup:
        for name in options.rows:
            if not site and name not in ON_THIS_MACHINE:
                site = open_site(options, plan, cleanup)
            results["rows"][name] = row = run_row(name, plan, site)
            print(report.row_text(name, row), flush=True)
            options.json.write_text(json.dumps(results, indent=1) + "\n")
    print(f"{report.totals(results)}. The results are in {options.json}")
    return any("error" in row for row in results["rows"].values())


def publish(files: list[Path]) -> int:
    try:
        results = report.merge([json.loads(file.read_text()) for file in files])
        page = report.with_figures(PAGE.read_text(), results, TABLES)
        plotted = results["rows"].get("plot")
        picture = plotted and plot.svg(plotted["timeline"])
    except (KeyError, TypeError) as error:
        raise ValueError(f"these are not the results of ./dev bench: {error!r}") from None
    PAGE.write_text(page)
    if picture:
        PLOT.write_text(picture)
    print(f"Wrote {PAGE}{f' and {PLOT}' if picture else ''}: {report.totals(results)}")
    return 0


def main() -> int:
    options = parse_arguments()
    try:
        return publish(options.publish) if options.publish else run(options)
    except (LabError, OSError, ValueError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


sys.exit(main())
