"""lab-traffic: checked SENDs, WRITEs and READs that carry on through faults."""

from harness import Host, now

from .records import Record, Records

PORT = 7000


def start_server(host: Host, *options: object, port: int = PORT,
                 program: str = "lab-traffic") -> Records:
    server = Records(host.spawn([program, *options, "--listen", port], user="app"))
    server.expect("listening")
    return server


class Traffic(Records):
    """The dialling end. `first` is its first report of a good round."""

    def __init__(self, host: Host, *arguments: object) -> None:
        super().__init__(host.spawn(["lab-traffic", *arguments], user="app"))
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


def start_traffic(dialler: Host, acceptor: Host, *options: object) -> tuple[Traffic, Records]:
    """One connection over the first rail. Returns the client and the server once it flows."""
    server = start_server(acceptor, *options)
    return Traffic(dialler, *options, acceptor.ip, PORT), server
