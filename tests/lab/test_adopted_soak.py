"""A checker on plain verbs, loaded as NCCL loads them, under rdmactl run and the soak's faults.

Its QPs end at an atomic whose result is lost, so it posts none.
"""

import os

import pytest

from harness import wait_until
from support.adapters import imitating
from support.adopted import RUN
from support.checker import AdoptedCheckers, drop_responses
from support.daemon import start_fast_failing_daemons
from support.fault_injector import FAULTS, FaultInjector

SEED = int(os.environ.get("SOAK_SEED", 1))
STYLES = {
    "events": "separate-cqs shared-cqs events reregister",
    "extended": "shared-cqs extended iova",
    "private": "",
}


def await_device(daemons, checkers, device):
    wait_until(lambda: [(shown["state"], shown["device"]) for shown in daemons.a.connections()]
               == [("ready", device)] * checkers.connections, 30, f"every QP to be on {device}")
    checkers.flow()


def fail_over_and_back(lab, daemons, checkers):
    daemons.a.events.expect("path.up", device="rxe1")
    cut = lab.b.drop_all("eth0")
    await_device(daemons, checkers, "rxe1")
    cut.end()
    await_device(daemons, checkers, "rxe0")


def soak(lab, daemons, checkers, faults, recoveries):
    fail_over_and_back(lab, daemons, checkers)
    injector = FaultInjector(lab, daemons, checkers, SEED, faults)
    while checkers.recoveries() < recoveries or len(injector.injected) < len(faults):
        injector.inject()
    for daemon in daemons:  # Every flap has doubled the wait for a failback, which this resets.
        daemon.kill()
    for daemon in daemons:
        daemon.start()
    await_device(daemons, checkers, "rxe0")
    all_totals = checkers.finish()
    messages = sum(totals["messages"]["done"] for totals in all_totals)
    return (f"{checkers.recoveries()} recoveries and {checkers.failbacks()} failbacks from "
            f"{injector.injected.total()} faults; {messages} messages")


def test_short_soak(lab, figure):
    daemons = start_fast_failing_daemons(lab)
    checkers = AdoptedCheckers(lab, daemons, 4, "paced", "no-atomics", *STYLES["events"].split())
    faults = [FaultInjector.lost_acknowledgements, FaultInjector.daemon_kill_during_a_resume]
    figure(soak(lab, daemons, checkers, faults, 12))


@pytest.mark.long
@pytest.mark.parametrize("style", STYLES)
def test_soak_loses_and_repeats_nothing(lab, style, figure):
    daemons = start_fast_failing_daemons(lab)
    checkers = AdoptedCheckers(lab, daemons, 12, "paced", "no-atomics", *STYLES[style].split(),
                               seed=SEED)
    figure(soak(lab, daemons, checkers, FAULTS, 500 / len(STYLES)))


@pytest.mark.long
def test_soak_on_an_srq(lab, figure):
    daemons = start_fast_failing_daemons(lab)
    checkers = AdoptedCheckers(lab, daemons, 4, "paced", "no-atomics", "srq", "events", seed=SEED)
    figure(soak(lab, daemons, checkers, FAULTS, 100))


@pytest.mark.long
@pytest.mark.parametrize("adapter", ["mlx5", "bnxt_re"])
def test_soak_as_an_adapter(lab, adapter, figure):
    """bnxt_re's CQs are enlarged only with no memlock limit, which only root can lift."""
    daemons = start_fast_failing_daemons(lab, wrapper=imitating(adapter))
    user, limit = ("app", ()) if adapter == "mlx5" else ("root", ("prlimit", "--memlock=unlimited"))
    checkers = AdoptedCheckers(lab, daemons, 4, "paced", "no-atomics", seed=SEED, user=user,
                               prefix=(*limit, *imitating(adapter), *RUN))
    figure(soak(lab, daemons, checkers, FAULTS, 30))


def test_checker_reports_the_duplicates_of_a_blind_replay(lab):
    daemons = start_fast_failing_daemons(lab)
    preloaded = daemons.a.ask("run", "--env")["LD_PRELOAD"]
    for host in lab.hosts:
        host.run(f"mkdir /tmp/blind && cp {preloaded} /tmp/blind && "
                 "cp /usr/local/bin/adopt-blind.so /tmp/blind/librdmad-adopt.so")
    checkers = AdoptedCheckers(lab, daemons, 6, "no-atomics",
                               prefix=("env", "LD_PRELOAD=/tmp/blind/librdmad-preload.so"))
    drop = drop_responses(lab.a, "eth0")
    checkers.server.expect("violation", text=lambda text: text.startswith("duplicate"))
    assert drop.packets() > 0
