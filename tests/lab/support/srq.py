"""The checker on managed connections whose server shares one group's receives among them."""

import signal
from typing import Sequence

from harness import Lab, now, wait_until

from .checker import Checkers, compare_totals
from .daemon import Daemon
from .records import Records
from .traffic import PORT

SPLIT, ALL_ON_SECOND = ["rxe0", "rxe0", "rxe1", "rxe1"], ["rxe1"] * 4


class SrqCheckers(Checkers):
    """lab-srq-checker on host-b, and on host-a a lab-checker with two connections for each rail."""

    def __init__(self, lab: Lab, daemon: Daemon, receives: int, *options: str,
                 wrapper: Sequence[str] = ()) -> None:
        """`daemon` is host-b's, and `wrapper` goes before the clients' command."""
        self._lab, self._daemon = lab, daemon
        self.server = Records(lab.b.spawn(["lab-srq-checker", receives, PORT, *options], "app"))
        self.server.expect("listening")
        self.clients = [
            Records(lab.a.spawn([*wrapper, "lab-checker", 2, seed, *options, address, PORT], "app"))
            for seed, address in enumerate([lab.b.ip, lab.b.ip2], 1)]
        self.ends = (*self.clients, self.server)
        self.flow_on(SPLIT)

    def flow_on(self, devices: list[str]) -> None:
        wait_until(lambda: devices == sorted(shown["device"] for shown in self._daemon.connections()
                                             if shown["state"] == "ready"),
                   20, f"the connections to be on {devices}")
        self.flow()

    def survive_a_black_hole(self) -> float:
        """Fail over and back. Returns the longest stall of the failover."""
        fault = self._lab.b.drop_all("eth0")
        self.flow_on(ALL_ON_SECOND)
        stall = self.longest_stall(fault.started)
        assert fault.packets() > 0
        fault.end()
        self.flow_on(SPLIT)
        return stall

    def survive_a_link_down(self) -> float:
        began = self._lab.b.set_link("eth0", False)
        self.flow_on(ALL_ON_SECOND)
        stall = self.longest_stall(began)
        self._lab.b.set_link("eth0", True)
        self.flow_on(SPLIT)
        return stall

    def use_every_receive(self) -> None:
        """Only the first rail sends, so the receives on the second device have to come over."""
        idle = self.clients[1].process
        stopped = idle.signal(signal.SIGSTOP)
        # Its device goes on with the 32 sends that it has, which could use up those receives.
        before = self.server.expect("progress", 20, stopped)["messages"]
        self.server.expect("progress", 20, stopped, messages=lambda count: count > before + 320)
        began = now()
        self.server.process.send("keep")
        assert self.server.expect("empty", 30, began)["connections"] == 4
        assert self.server.all("down", began, reason="requested")
        idle.signal(signal.SIGCONT)
        self.flow()

    def finish(self, *other_endings: str) -> list[dict]:
        for end in self.ends:
            end.process.send("stop")
            assert end.process.wait(20) == 0
        assert not self.violations(), self.violations()
        totals = compare_totals(self.clients, self.server, *other_endings)
        assert len(totals) == 8
        return totals
