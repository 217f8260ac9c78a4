"""Counts the instructions that rdmactl run adds to a program's posts and polls."""

import socket
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Iterator

from .counted import MANAGED_CASES, REPEATS, Profile, cost_of_repeats, side_effects
from .figures import Figure, Target
from .plan import Plan, require

LIBRARIES = "lib/preload/librdmad-preload.so", "lib/adopt/librdmad-adopt.so"
# By bench-adopted's style and operation.
CASES = {("plain", operation): title for (mode, operation), title in MANAGED_CASES.items()
         if mode == "managed"} | {
    ("unsignalled", "write"): "WRITE with one signal in 16",
    ("shared", "receive"): "receive of an SRQ",
    ("extended", "write"): "WRITE by `ibv_wr_*` and an extended CQ",
}
# The functions that show that the layer did its work, where they are not the usual ones.
PROOFS = {"empty": {"adopt_poll_cq"}, "shared": {"srq_complete_in_place"}}
EMPTY_POLL = "empty", "send"
INSTRUCTIONS_OVER_BARE = {1: 200, 16: 100}


@contextmanager
def run_variables(programs: Path) -> Iterator[dict[str, str]]:
    """The daemon never answers, so the QP is not matched. Its data path is the same."""
    with tempfile.TemporaryDirectory() as name, \
            socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        folder = Path(name)
        stub, _ = links = [folder / Path(library).name for library in LIBRARIES]
        for link, library in zip(links, LIBRARIES):  # The stub looks for the layer beside itself.
            link.symlink_to(programs.absolute().parents[1] / library)
        daemon.bind(str(folder / "broker.sock"))
        daemon.listen()
        yield {"LD_PRELOAD": str(stub), "RDMAD_RUN_DIR": name}


@cache
def costs(programs: Path, style: str, operation: str, batch: int) -> tuple[Profile, Profile]:
    """Bare, and under rdmactl run."""
    command = [programs / "bench-adopted", style, operation, batch]
    with run_variables(programs) as variables:
        ours = cost_of_repeats(command, variables)
    proofs = PROOFS.get(style, {"rdmac_post_send", "rdmac_post_recv"})
    require(proofs & ours.instructions.keys(), "the layer did not record the QP")
    return cost_of_repeats(command, {"RDMAD_RUN_DIR": ""}), ours


def over_bare(programs: Path, style: str, operation: str, batch: int) -> float:
    """The instructions that the layer adds to one request and its completion."""
    bare, ours = costs(programs, style, operation, batch)
    return (ours.instructions.total() - bare.instructions.total()) / (REPEATS * batch)


def instructions(plan: Plan) -> Iterator[Figure]:
    """rdmactl run's instructions, system calls and allocations (callgrind)"""
    cases = [(*case, batch) for case in CASES for batch in INSTRUCTIONS_OVER_BARE]
    for style, operation, batch in cases:
        title = CASES[style, operation] + f", in batches of {batch}" * (batch > 1)
        yield Figure(f"Adopted {title}: instructions over bare verbs", "",
                     [over_bare(plan.programs, style, operation, batch)],
                     Target(INSTRUCTIONS_OVER_BARE[batch]))
    yield Figure("A poll of an empty CQ: instructions over bare verbs", "",
                 [over_bare(plan.programs, *EMPTY_POLL, 1)])
    yield from side_effects("Adopted QPs", (costs(plan.programs, *case)[1]
                                            for case in [*cases, (*EMPTY_POLL, 1)]))
