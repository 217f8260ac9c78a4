"""The checker under seeded random faults. SOAK_RECOVERIES and SOAK_SEED make a longer run."""

import os
from collections import Counter

import pytest

from harness import wait_until
from support.adapters import ADAPTERS, imitated, imitating
from support.checker import Checkers, drop_responses
from support.daemon import start_fast_failing_daemons
from support.fault_injector import FAULTS, INTERFACES, FaultInjector
from support.statuses import RETRY_EXC

RECOVERIES = int(os.environ.get("SOAK_RECOVERIES", 100))
SEED = int(os.environ.get("SOAK_SEED", 1))
CONNECTIONS = 6 if RECOVERIES <= 100 else 16


@pytest.mark.parametrize("guarantee", ["exact", "messages"])
def test_soak_loses_and_repeats_nothing(lab, guarantee, figure):
    fallback = guarantee == "messages"
    daemons = start_fast_failing_daemons(lab, *["--force-fallback"] * fallback)
    checkers = Checkers(lab, CONNECTIONS, "paced", *["repeat-writes"] * fallback, seed=SEED)
    assert {shown["guarantee"] for shown in daemons.a.connections()} == {guarantee}
    injector = FaultInjector(lab, daemons, checkers, 2 * SEED + fallback, FAULTS)
    while checkers.recoveries() < RECOVERIES / 2 or len(injector.injected) < len(FAULTS):
        injector.inject()

    # Without rq_psn, an atomic that a fault catches is in doubt, and ends its connection.
    all_totals = checkers.finish(*["in_doubt"] * fallback)
    total = {kind: sum(totals[kind]["done"] for totals in all_totals)
             for kind in ("messages", "writes", "atomics")}
    total |= {kind: sum(totals[kind] for totals in all_totals)
              for kind in ("reads", "results_lost")}
    assert all(total[kind] for kind in ("messages", "writes", "atomics", "reads"))
    if not fallback:
        assert len(all_totals) == 2 * CONNECTIONS
        assert not any(totals[kind]["unknown"] for totals in all_totals[::2]
                       for kind in ("messages", "atomics"))
    figure(f"{checkers.recoveries()} recoveries from {injector.injected.total()} faults; {total}; "
           f"{len(all_totals) // 2 - CONNECTIONS} connections ended in doubt")


def soak_as_adapter(lab, adapter, faults, recoveries):
    """Checkers.finish() fails if a request arrived that was reported as not run."""
    exact = adapter != "irdma"
    wrapper = imitating(adapter)
    daemons = start_fast_failing_daemons(lab, wrapper=wrapper)
    checkers = Checkers(lab, CONNECTIONS, "paced", *["repeat-writes"] * (not exact), seed=SEED,
                        wrappers=(wrapper, wrapper))
    assert {shown["guarantee"] for shown in daemons.a.connections()} == {
        "exact" if exact else "messages"}
    # A failover can end a QP before its retries do, so the first cut lasts until one times out.
    drop = lab.b.drop_rdma()
    down = checkers.client.expect("down", 20, drop.started,
                                  reason=lambda reason: reason in ("completion", "async_event"))
    assert down["status"] == RETRY_EXC
    drop.end()
    checkers.flow()
    injector = FaultInjector(lab, daemons, checkers, SEED + ADAPTERS.index(adapter), faults)
    while checkers.recoveries() < recoveries or len(injector.injected) < len(faults):
        injector.inject()

    all_totals = checkers.finish(*["in_doubt"] * (not exact))
    assert not exact or len(all_totals) == 2 * CONNECTIONS
    assert not any(end.all("down", reason="async_event") for end in checkers.ends)
    counts = sum((Counter(imitated(end.process)) for end in checkers.ends), Counter())
    assert counts["atomics_behind"] and counts["fetches_behind_fence"]
    assert bool(counts["events"]) == (adapter != "mlx5")
    return (f"{checkers.recoveries()} recoveries from {injector.injected.total()} faults; "
            f"{len(all_totals) // 2 - CONNECTIONS} connections ended in doubt; {dict(counts)}")


def test_short_soak_as_bnxt_re(lab, figure):
    figure(soak_as_adapter(lab, "bnxt_re", [FaultInjector.packet_loss], CONNECTIONS))


@pytest.mark.long
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_soak_as_each_adapter(lab, adapter, figure):
    figure(soak_as_adapter(lab, adapter, FAULTS, RECOVERIES / 2))


def test_soak_under_reordering(lab, figure):
    """Each request is one packet, and none is an atomic: Soft-RoCE can damage the others here."""
    for host in lab.hosts:
        for interface in INTERFACES.values():
            host.run(f"tc qdisc add dev {interface} root netem delay 1ms reorder 2%")

    def refused_out_of_order():
        return sum(host.hw_counter("out_of_seq_request") for host in lab.hosts)

    before = refused_out_of_order()
    daemons = start_fast_failing_daemons(lab)
    checkers = Checkers(lab, CONNECTIONS, "single-packets", seed=SEED)
    wait_until(lambda: refused_out_of_order() >= before + 10, 20, "packets to be overtaken")
    faults = FAULTS if RECOVERIES > 100 else [
        FaultInjector.packet_loss, FaultInjector.lost_acknowledgements,
        FaultInjector.black_hole_on_every_rail]
    injector = FaultInjector(lab, daemons, checkers, SEED, faults)
    while checkers.recoveries() < RECOVERIES / 20 or len(injector.injected) < len(faults):
        injector.inject()
    all_totals = checkers.finish()
    assert len(all_totals) == 2 * CONNECTIONS
    messages = sum(totals["messages"]["done"] for totals in all_totals)
    figure(f"{checkers.recoveries()} recoveries; {messages} messages")


def test_checker_reports_the_duplicates_of_a_blind_replay(lab):
    start_fast_failing_daemons(lab)
    checkers = Checkers(lab, CONNECTIONS, program="lab-checker-blind")
    drop = drop_responses(lab.a, "eth0")
    checkers.server.expect("violation", text=lambda text: text.startswith("duplicate"))
    assert drop.packets() > 0
