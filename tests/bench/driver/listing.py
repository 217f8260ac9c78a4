"""The row that heals one connection while its daemon lists thousands."""

import json
from statistics import mean
from typing import Iterator

from support import Records

from .figures import Figure, Samples, Target
from .plan import Plan, require
from .sites import ANSWER_SECONDS, OURS, LabSite
from .speed import start_for_many

LISTED = 4000
FEWEST_HEALS, MOST_HEALS = 5, 200
FRAMES = "/tmp/frames"

# For each line, it times a reconnect from the daemon's reply until the connection is up.
HEALER = """
import json, socket, sys, time

def call(**request):
    control = socket.socket(socket.AF_UNIX)
    control.connect("/run/rdmad/control.sock")
    control.sendall(json.dumps(request).encode() + b"\\n")
    lines = map(json.loads, control.makefile())
    return next(lines), lines

_, events = call(command="events")
for _ in sys.stdin:
    time.sleep(0.1)
    assert call(command="reconnect", id=sys.argv[1])[0]["reconnecting"]
    began = time.monotonic()
    next(event for event in events
         if (event["type"], event["connection"]) == ("connection.up", sys.argv[1]))
    print(json.dumps({"type": "healed", "seconds": time.monotonic() - began}), flush=True)
"""


def start_healer(site: LabSite, count: int) -> Records:
    """It runs at the peer, so that its request does not wait for the daemon that is listing."""
    client = start_for_many(site, OURS)
    [first] = json.loads(site.b.run(["rdmactl", "status", "--json"]).out)["connections"]
    client.do("open", count - 1, count)
    site.await_both_paths()
    site.settle()
    return Records(site.b.spawn(["python3", "-ISuc", HEALER, first["id"]]))


def heal_ms(healer: Records) -> float:
    return healer.expect("healed", ANSWER_SECONDS, healer.process.send(""))["seconds"] * 1e3


def heals_beside_a_listing(site: LabSite, healer: Records) -> Samples:
    """From the start of the watch until it has begun to print its first frame."""
    times: Samples = []
    site.a.write(FRAMES, "")
    with site.a.scope():
        site.a.spawn(f"exec rdmactl status --watch > {FRAMES}")
        while len(times) < FEWEST_HEALS or not site.a.read(FRAMES):
            require(len(times) < MOST_HEALS, "rdmactl status printed nothing")
            times.append(heal_ms(healer))
    site.settle()
    return times


def healing(plan: Plan, site: LabSite) -> Iterator[Figure]:
    """Healing one connection while status --watch lists 4,000"""
    healer = start_healer(site, LISTED)
    heals_beside_a_listing(site, healer)  # For the emulator to translate the code.
    beside, alone = [], []
    for _ in range(plan.rounds_or(7)):
        beside.append(heals_beside_a_listing(site, healer))
        alone.append([heal_ms(healer) for _ in beside[-1]])
    for title, summary in ("Mean", mean), ("Longest", max):
        yield Figure(f"{title} healing while `status --watch` lists {LISTED:,} connections", "ms",
                     [summary(times) for times in beside], Target(1.5),
                     {"with no listing": [summary(times) for times in alone]})
