"""Where the programs run: in the lab, or on two real hosts. Host a dials, and host b serves."""

import json
import time
from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Sequence

from harness import Host, Lab, LabError, Process, now, wait_until
from support import Record, Records
from support.adopted import RUN

from .real_host import RealHost

BARE, OURS = "bench-bare", "bench-managed"
ADOPTED = "bench-bare under rdmactl run"
PORTS = {BARE: 7001, OURS: 7002, ADOPTED: 7003}
ANSWER_SECONDS = 180
QUIET_SHARE = 0.8


class Client(Records):
    """bench-bare or bench-managed, with its server."""

    def __init__(self, name: str, process: Process, server: Process) -> None:
        super().__init__(process)
        self.name = name
        self.server = server

    def begin(self, *words: object) -> float:
        return self.process.send(" ".join(map(str, words)))

    def do(self, command: str, *numbers: int) -> Record:
        return self.expect(command, ANSWER_SECONDS, self.begin(command, *numbers))


class Site(ABC):
    a: Host | RealHost
    b: Host | RealHost
    address: str
    spin = False
    # How many times more messages the outside programs send than in the lab.
    speed = 1

    @abstractmethod
    def program(self, name: str) -> str:
        """The path of a benchmark program, which is the same on both hosts."""

    @abstractmethod
    def prepare(self) -> None:
        """Both daemons run after this."""

    @abstractmethod
    def settle(self) -> None:
        """Lets the hosts finish what the last measurement left them to do."""

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self.b.scope(), self.a.scope():
            yield

    def start(self, name: str) -> Client:
        return self.start_between(name, self.a, self.b, self.address)

    def start_between(self, name: str, dialler: Host | RealHost, acceptor: Host | RealHost,
                      address: str, port: int | None = None) -> Client:
        port = port or PORTS[name]
        program = [*RUN, self.program(BARE)] if name == ADOPTED else [self.program(name)]
        command = [*program, *["--spin"] * self.spin]
        server = acceptor.spawn([*command, "--listen", port])
        Records(server).expect("listening", 30)
        return Client(name, dialler.spawn([*command, address, port]), server)


class RealSite(Site):
    speed = 200

    def __init__(self, programs: Path, address: str, shell: Sequence[str], spin: bool) -> None:
        self.a, self.b = RealHost("this host"), RealHost(address, shell)
        self.address, self.spin = address, spin
        self._programs = programs

    def program(self, name: str) -> str:
        return str(self._programs / name)

    def prepare(self) -> None:
        """The operator's daemons are used as they are."""

    def settle(self) -> None:
        time.sleep(1)


def cpu_ticks(host: Host) -> tuple[int, int]:
    """Returns the idle ticks and the total ticks."""
    ticks = [int(word) for word in host.read("/proc/stat").split("\n")[0].split()[1:9]]
    return ticks[3] + ticks[4], sum(ticks)


@contextmanager
def idle_shares(hosts: Sequence[Host]) -> Iterator[list[float]]:
    """The list is filled on leaving."""
    shares: list[float] = []
    before = [cpu_ticks(host) for host in hosts]
    yield shares
    for host, (idle_before, all_before) in zip(hosts, before):
        idle, total = cpu_ticks(host)
        shares.append((idle - idle_before) / max(total - all_before, 1))


class LabSite(Site):
    a: Host
    b: Host

    def __init__(self, programs: Path, lab: Lab, daemon_options: Sequence[str] = ()) -> None:
        self.lab, self.a, self.b, self.address = lab, lab.a, lab.b, lab.b.ip
        self.daemons: list[Process] = []
        self.daemon_options = daemon_options
        for host in lab.hosts:
            for name in BARE, OURS:
                host.write(self.program(name), (programs / name).read_bytes())
            host.run(["chmod", "755", self.program(BARE), self.program(OURS)])

    def program(self, name: str) -> str:
        return f"/usr/local/bin/{name}"

    def prepare(self) -> None:
        """A fresh network and fresh daemons. They log to a file: the guest's agent is slow."""
        self.lab.reset()
        command = ["sh", "-c", 'exec rdmad "$@" 2>> /tmp/rdmad.log', "sh", *self.daemon_options]
        for host in self.lab.hosts:
            host.write("/tmp/rdmad.log", "")
        self.daemons = [host.spawn(command) for host in self.lab.hosts]
        for host, daemon in zip(self.lab.hosts, self.daemons):
            wait_until(lambda: "is ready" in host.read("/tmp/rdmad.log") or not daemon.running,
                       30, "rdmad to start")
            if not daemon.running:
                raise LabError(host.read("/tmp/rdmad.log"))

    def settle(self) -> None:
        deadline = now() + 30
        while now() < deadline:
            with idle_shares(self.lab.hosts) as shares:
                time.sleep(0.2)
            if min(shares) >= QUIET_SHARE:
                return
        raise LabError("the guests stayed busy for 30 s")

    def ask(self, command: str) -> dict[str, Any]:
        return json.loads(self.a.run(["rdmactl", command, "--json"], check=False).out)

    def await_device(self, device: str) -> None:
        wait_until(lambda: {(shown["state"], shown["device"]) for shown in
                            self.ask("status")["connections"]} == {("ready", device)},
                   20, f"the connection to be ready on {device}")

    def await_both_paths(self) -> None:
        def both_are_up() -> bool:
            return {path["device"] for peer in self.ask("peers")["peers"] for path in peer["paths"]
                    if path["state"] == "up"} == {"rxe0", "rxe1"}

        wait_until(both_are_up, 20, "the standby path")
