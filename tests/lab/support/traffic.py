"""lab-traffic: checked SENDs, WRITEs and READs that carry on through faults."""

from typing import Sequence

from harness import Host, Lab, now

from .records import Record, Records
from .statuses import RETRY_EXC

PORT = 7000


def start_server(host: Host, *options: object, port: int = PORT,
                 wrapper: Sequence[str] = ()) -> Records:
    server = Records(host.spawn([*wrapper, "lab-traffic", *options, "--listen", port], user="app"))
    server.expect("listening")
    return server


class Traffic(Records):
    """The dialling end. `first` is its first report of a good round."""

    def __init__(self, host: Host, *arguments: object, wrapper: Sequence[str] = ()) -> None:
        super().__init__(host.spawn([*wrapper, "lab-traffic", *arguments], user="app"))
        self.first = self.expect("traffic", timeout=15)

    def flows(self, timeout: float = 5, **members: object) -> Record:
        """Wait for a round that began after this call."""
        __tracebackhide__ = True
        report = self.expect("traffic", timeout, now(), **members)
        return self.expect("traffic", timeout, report.at, round=lambda n: n > report["round"],
                           **members)

    def heals(self, since: float, timeout: float = 2, after: Record | None = None) -> Record:
        """Wait for a good round on a later generation than that of `after`, or the first."""
        __tracebackhide__ = True
        old = (after or self.first)["generation"]
        return self.expect("traffic", timeout, since, generation=lambda n: n > old)

    def assert_undisturbed(self) -> None:
        """It still flows on its first generation, and has seen nothing fail."""
        __tracebackhide__ = True
        self.flows(generation=self.first["generation"])
        trouble = self.all("failed") + self.all("down") + self.all("closed")
        assert not trouble, trouble

    def assert_heals_from_a_drop(self, dropping: Host) -> None:
        """For a connection on the first rail, and on its first generation."""
        fault = dropping.drop_rdma("eth0")
        assert self.expect("down", since=fault.started)["status"] == RETRY_EXC
        assert fault.packets() > 0
        self.heals(fault.end())


def start_traffic(dialler: Host, acceptor: Host, *options: object) -> tuple[Traffic, Records]:
    """One connection over the first rail. Returns the client and the server once it flows."""
    server = start_server(acceptor, *options)
    return Traffic(dialler, *options, acceptor.ip, PORT), server


def start_both_ways(lab: Lab, *options: object) -> list[tuple[Traffic, Records]]:
    """A connection dialled by each host, so that one host's fault meets both roles."""
    servers = [start_server(host, *options) for host in (lab.b, lab.a)]
    clients = [Traffic(ours, *options, theirs.ip, PORT)
               for ours, theirs in ((lab.a, lab.b), (lab.b, lab.a))]
    return list(zip(clients, servers))
