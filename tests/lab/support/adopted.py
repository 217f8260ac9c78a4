"""Other people's programs under rdmactl run: a server on host-b, and its client on host-a."""

from dataclasses import dataclass
from typing import Sequence

from harness import Host, Lab, Process, wait_until
from harness.host import ROCE_PORT

from .daemon import Daemons

RUN = "rdmactl", "run", "--"
HOLD_AFTER_KIB = 256

# For nftables. The offsets are in bits, from the UDP header.
ROCE = f"udp dport {ROCE_PORT}"
DESTINATION_QPN = "@th,104,24"
CM_REJECT = f"{ROCE} {DESTINATION_QPN} 1 @th,352,16 0x12"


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
    user: str = "app"


def same_options(command: str, port: int, qps: int = 1, user: str = "app") -> Program:
    return Program(command, command + " {mgmt}", port, qps=qps, user=user)


def listens(host: Host, program: Program) -> bool:
    command = "rdma resource show cm_id state LISTEN" if program.uses_cm else "ss -Hltn"
    return f":{program.port}" in host.run(command.split()).out


def packets_received(host: Host, device: str) -> int:
    return host.hw_counter("rcvd_pkts", device)


def await_match(daemons: Daemons, qps: int, since: float = 0) -> None:
    for daemon in daemons:
        wait_until(lambda: len(daemon.events.all("connection.up", since, mode="adopted")) >= qps,
                   60, "the QPs to be matched")
        daemon.events.expect("path.up", device="rxe1")


def drop_cm_rejects(host: Host) -> None:
    """The CM then repeats a request that came too early, until the server listens."""
    host._fault(CM_REJECT, "eth0")


class Hold:
    """Stops a program in the middle of its traffic on the first rail, however fast the machine is.

    Each QP's packets are dropped once it has received HOLD_AFTER_KIB. The daemons' QPs receive far
    less, so the path stays up. The program's retry count must be 7, which Soft-RoCE takes as for
    ever.
    """

    def __init__(self, lab: Lab) -> None:
        match = f"{ROCE} meter qps {{ {DESTINATION_QPN} quota over {HOLD_AFTER_KIB} kbytes }}"
        self._drops = [host._fault(match, "eth0") for host in lab.hosts]

    def wait(self, processes: Sequence[Process]) -> None:
        def is_held() -> bool:
            for process in processes:
                assert process.running, process.transcript(30)
            return any(drop.packets() for drop in self._drops)

        wait_until(is_held, 90, "the program's traffic to be held")

    def end(self) -> None:
        for drop in self._drops:
            drop.end()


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

    def _start(self, lab: Lab, host: Host, wrapper: Sequence[str], command: str) -> Process:
        words = command.format(rail=lab.b.ip, mgmt=lab.b.mgmt).split()
        return host.spawn([*wrapper, *words], self.program.user)

    def await_match(self, daemons: Daemons) -> None:
        """Wait until every QP is matched, and has a proven standby."""
        await_match(daemons, self.program.qps, self.client.started)

    def finish(self, timeout: float = 90) -> None:
        __tracebackhide__ = True
        for end in self.ends:
            assert end.wait(timeout) == 0, end.transcript(30)
