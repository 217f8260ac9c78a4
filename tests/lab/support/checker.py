"""A checker at both ends: connections that notice anything lost or repeated."""

from typing import Any, Sequence

from harness import Host, Lab, now, wait_until
from harness.faults import Fault

from .adopted import RUN
from .daemon import Daemons
from .records import Record, Records
from .traffic import PORT


def drop_responses(host: Host, interface: str | None = None) -> Fault:
    """The host's requests run, but their ACKs and results (opcodes 0x0d to 0x12) are lost."""
    return host._fault("udp dport 4791 @th,64,8 0x0d-0x12", interface)


def compare_totals(clients: Sequence[Records], server: Records, *other_endings: str) -> list[dict]:
    """Returns the totals of both ends of each connection."""
    ours = {totals["id"]: totals for client in clients for totals in client.all("totals")}
    pairs = [(ours[totals["id"]], totals) for totals in server.all("totals")
             if totals["id"] in ours]
    for told, seen in pairs + [pair[::-1] for pair in pairs]:
        assert told["reason"] in ("closed", *other_endings), told
        for kind in "messages", "writes", "atomics":
            done, unknown = told[kind]["done"], told[kind]["unknown"]
            assert done <= seen[kind]["arrived"] <= done + unknown, (kind, told, seen)
    return [totals for pair in pairs for totals in pair]


class Checkers:
    """host-a dials host-b, on its first rail unless an address is given. Both ends send."""

    def __init__(self, lab: Lab, connections: int = 1, *options: str, seed: int = 1,
                 program: str = "lab-checker", port: int = PORT, address: str = "",
                 wrappers: Sequence[Sequence[str]] = ((), ()), user: str = "app") -> None:
        """`wrappers` are the words to put before the dialler's and the acceptor's command."""
        self.connections = connections
        dialler, acceptor = ([*wrapper, program, connections] for wrapper in wrappers)
        self.server = Records(lab.b.spawn([*acceptor, seed, *options, "--listen", port], user))
        self.server.expect("listening")
        target = address or lab.b.ip, port
        self.client = Records(lab.a.spawn([*dialler, seed + 1, *options, *target], user))
        self.ends = self.client, self.server
        self.flow()

    def flow(self, timeout: float = 20) -> None:
        """Wait until messages arrive on every connection, in both directions."""
        __tracebackhide__ = True
        began = now()
        for end in self.ends:
            first = end.expect("progress", timeout, began)["round"]
            end.expect("progress", timeout, began, all_heard_in=lambda heard: heard > first)

    def recoveries(self, since: float = 0) -> int:
        """Moving back to the preferred path is not counted."""
        ups = self.client.all("up", since, generation=lambda number: number > 1)
        return len(ups) - len(self.client.all("down", since, reason="moved_back"))

    def await_change(self, kind: str, since: float) -> Record:
        """Wait for a connection to go "up" or "down"."""
        return self.client.expect(kind, 20, since)

    def reasons_for_downs(self, since: float) -> set[str]:
        return {down["reason"] for down in self.client.all("down", since)}

    def longest_stall(self, since: float) -> float:
        """In seconds. Stalls under 0.1 s are not reported."""
        stalls = [stall["ms"] for end in self.ends for stall in end.all("stall", since)]
        return max(stalls, default=0) / 1000

    def violations(self) -> list[str]:
        return [record["text"] for end in self.ends for record in end.all("violation")]

    def finish(self, *other_endings: str) -> list[dict]:
        """Close, and compare each end's completions with what arrived in the other's memory."""
        self.client.process.send("stop")
        assert self.client.process.wait(20) == 0
        self.server.process.send("stop")
        assert self.server.process.wait(20) == 0
        assert not self.violations(), self.violations()
        totals = compare_totals([self.client], self.server, *other_endings)
        assert len(totals) >= 2 * self.connections
        return totals


def verbs_checkers(lab: Lab, connections: int = 1, *options: str, prefix: Sequence[str] = (),
                   **more: Any) -> Checkers:
    """lab-verbs-checker on rxe0, with its TCP on the management network and `prefix` before it."""
    more.setdefault("wrappers", (prefix, prefix))
    return Checkers(lab, connections, *options, program="lab-verbs-checker", address=lab.b.mgmt,
                    **more)


class AdoptedCheckers(Checkers):
    """lab-verbs-checker under rdmactl run. It knows nothing of faults, so host-a's daemon tells."""

    def __init__(self, lab: Lab, daemons: Daemons, connections: int, *options: str,
                 prefix: Sequence[str] = RUN, **more: Any) -> None:
        super().__init__(lab, connections, *options, program="lab-verbs-checker",
                         address=lab.b.mgmt, wrappers=(prefix, prefix), **more)
        self._daemon = daemons.a
        self._streams = [daemons.a.events]
        for daemon in daemons:
            wait_until(lambda: [shown["state"] for shown in daemon.connections()]
                       == ["ready"] * connections, 20, "every QP to be matched")

    def _events(self, kind: str, since: float, **members: Any) -> list[Record]:
        """Those that came between a restart and its subscription are missing."""
        if self._daemon.events not in self._streams:
            self._streams.append(self._daemon.events)
        return [event for stream in self._streams
                for event in stream.all(f"connection.{kind}", since, **members)]

    def failbacks(self, since: float = 0) -> int:
        return sum(down["error"]["reason"] == "moved_back" for down in self._events("down", since))

    def recoveries(self, since: float = 0) -> int:
        ups = self._events("up", since, generation=lambda number: number > 1)
        return len(ups) - self.failbacks(since)

    def await_change(self, kind: str, since: float) -> Record:
        return self._daemon.events.expect(f"connection.{kind}", 20, since)

    def reasons_for_downs(self, since: float) -> set[str]:
        return {down["error"]["reason"] for down in self._events("down", since)}
