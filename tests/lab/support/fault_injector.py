"""The soak's seeded random faults."""

import random
import time
from collections import Counter

from harness import now, wait_until

from .checker import drop_responses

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
        if self._checkers.reasons_for_downs(began) != {"moved_back"}:
            self.injected[fault.__name__] += 1

    def _ready_connection(self):
        ready = [shown for shown in self._daemon.connections() if shown["state"] == "ready"]
        return ready and ready[0]

    def _await(self, kind):
        return self._checkers.await_change(kind, self._began)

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
