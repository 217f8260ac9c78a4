"""Other people's programs under rdmactl run: a server on host-b, and its client on host-a."""

from dataclasses import dataclass
from typing import Sequence

from harness import Host, Lab, Process, wait_until

from .daemon import Daemons

RUN = "rdmactl", "run", "--"


@dataclass(frozen=True)
class Program:
    """In the commands, {rail} is the server's first RDMA address, and {mgmt} its front-end one.

    A program's own TCP does not fail over, so it is given the latter. The server is ready when it
    listens on `port`, which is the CM's if `uses_cm`.
    """

    server: str
    client: str
    port: int
    uses_cm: bool = False
    qps: int = 1


def same_options(command: str, port: int, qps: int = 1) -> Program:
    return Program(command, command + " {mgmt}", port, qps=qps)


def listens(host: Host, program: Program) -> bool:
    command = "rdma resource show cm_id state LISTEN" if program.uses_cm else "ss -Hltn"
    return f":{program.port}" in host.run(command.split()).out


def packets_received(host: Host, device: str) -> int:
    return int(host.read(f"/sys/class/infiniband/{device}/ports/1/hw_counters/rcvd_pkts"))


class Pair:
    def __init__(self, lab: Lab, program: Program,
                 wrappers: Sequence[Sequence[str]] = (RUN, RUN)) -> None:
        """`wrappers` are the words to put before the client's and the server's command."""
        self.program = program
        self.server = self._start(lab, lab.b, wrappers[1], program.server)
        wait_until(lambda: not self.server.running or listens(lab.b, program), 30,
                   "the server to listen")
        assert self.server.running, self.server.transcript()
        self.client = self._start(lab, lab.a, wrappers[0], program.client)
        self.ends = self.client, self.server

    @staticmethod
    def _start(lab: Lab, host: Host, wrapper: Sequence[str], command: str) -> Process:
        return host.spawn([*wrapper, *command.format(rail=lab.b.ip, mgmt=lab.b.mgmt).split()], "app")

    def await_match(self, daemons: Daemons) -> None:
        """Wait until every QP is matched, and has a proven standby."""
        for daemon, end in zip(daemons, self.ends):
            wait_until(lambda: len(daemon.events.all("connection.up", end.started, mode="adopted"))
                       >= self.program.qps, 30, "the QPs to be matched")
            daemon.events.expect("path.up", device="rxe1")

    def finish(self, timeout: float = 90) -> None:
        __tracebackhide__ = True
        for end in self.ends:
            assert end.wait(timeout) == 0, end.transcript(30)
