"""The checker under seeded random faults. SOAK_RECOVERIES and SOAK_SEED make a longer run."""

import os
import random
import time
from collections import Counter

import pytest

from harness import now, wait_until
from support.adapters import ADAPTERS, imitated, imitating
from support.checker import Checkers, drop_responses
from support.daemon import start_fast_failing_daemons
from support.statuses import RETRY_EXC

RECOVERIES = int(os.environ.get("SOAK_RECOVERIES", 100))
SEED = int(os.environ.get("SOAK_SEED", 1))
CONNECTIONS = 6 if RECOVERIES <= 100 else 16
INTERFACES = {"rxe0": "eth0", "rxe1": "eth1"}


class FaultInjector:
    """Each public method but inject() is a fault. It checks that it happened, and ends it."""

    def __init__(self, lab, daemons, checkers, seed, faults):
        self._faults = faults
        self._lab, self._daemons, self._checkers = lab, daemons, checkers
        self._random = random.Random(seed)
        self.injected = Counter()
        self._deck = []

    def inject(self):
        self._deck = self._deck or self._random.sample(self._faults, len(self._faults))
        fault = self._deck.pop()
        self._daemon = self._random.choice(self._daemons)
        self._host = self._daemon.host
        began = self._began = now()
        self._target = wait_until(self._ready_connection, 20, "a ready connection")
        self._interface = INTERFACES[self._target["device"]]
        fault(self)
        self._checkers.flow()
        print(f"{fault.__name__} at {self._host.name}: {now() - began:.1f} s")
        # A move back can take the connections out of a fault's way.
        if {down["reason"] for down in self._checkers.client.all("down", began)} != {"moved_back"}:
            self.injected[fault.__name__] += 1

    def _ready_connection(self):
        ready = [shown for shown in self._daemon.connections() if shown["state"] == "ready"]
        return ready and ready[0]

    def _await(self, kind):
        return self._checkers.client.expect(kind, 20, self._began)

    def _hold(self, drop):
        self._await("down")
        time.sleep(self._random.uniform(0, 0.2))
        wait_until(drop.packets, 5, "the drop to catch a packet")
        drop.end()

    def black_hole(self):
        self._hold(self._host.drop_all(self._interface))

    def black_hole_on_every_rail(self):
        self._hold(self._host.drop_rdma())

    def lost_acknowledgements(self):
        self._hold(drop_responses(self._host, self._interface))

    def packet_loss(self):
        loss = self._host.drop_some(5)
        wait_until(lambda: loss.packets() >= 20, 10, "packets to be lost")
        self.reconnect()
        loss.end()

    def link_flap(self):
        self._host.set_link(self._interface, False)
        self._await("down")
        self._host.set_link(self._interface, True)

    def address_change(self):
        address = self._target["local_address"]
        address += "/64" if ":" in address else "/24"
        self._host.remove_address(self._interface, address)
        self._await("down")
        self._host.add_address(self._interface, address)

    def daemon_kill(self):
        self._daemon.kill()
        self._daemon.start()

    def reconnect(self):
        self._daemon.ask("reconnect", "--all")
        self._await("down")

    def daemon_kill_during_a_resume(self):
        drop = drop_responses(self._host)
        self._await("down")
        self._daemon.kill()
        drop.end()
        self._daemon.start()

    def second_cut_during_a_replay(self):
        """What is sent again runs, and its acknowledgements are lost again."""
        first = drop_responses(self._host, self._interface)
        self._await("down")
        first.end()
        self._began = self._await("up").at
        self._hold(drop_responses(self._random.choice(self._lab.hosts)))


FAULTS = [method for name, method in vars(FaultInjector).items()
          if name[0] != "_" and name != "inject"]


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
        return sum(int(host.read("/sys/class/infiniband/rxe0/ports/1/hw_counters/"
                                 "out_of_seq_request")) for host in lab.hosts)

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
