"""One guest, as a test sees it."""

import ipaddress
import json
import textwrap
from contextlib import contextmanager
from typing import Any, Iterator

from .channel import Channel
from .clock import now, wait_until
from .errors import LabError, Timeout
from .faults import Fault
from .guest.topology import CABLES
from .machine import Machine
from .process import Command, Process, Result

BOOT_SECONDS = 180
ROCE_PORT = 4791


class Host:
    _channel: Channel
    _has_systemd: bool

    def __init__(self, machine: Machine, number: int) -> None:
        self.name = machine.name
        self.ip, self.ip2, self.mgmt = (cable.ipv4(number) for cable in CABLES)
        self.ip6 = CABLES[0].ipv6(number)
        self.processes: list[Process] = []  # Those spawned since the last reset.
        self._faults: list[Fault] = []
        self._machine = machine

    def __repr__(self) -> str:
        return self.name

    # Programs and files

    def spawn(self, cmd: Command, user: str | None = None) -> Process:
        process = Process(self._channel, cmd, user)
        self.processes.append(process)
        return process

    def run(self, cmd: Command, user: str | None = None, check: bool = True, timeout: float = 30,
            input: str | bytes | None = None) -> Result:
        __tracebackhide__ = True
        process = Process(self._channel, cmd, user)
        if input:
            process.feed(_as_bytes(input))
        process.close_stdin()
        try:
            status = process.wait(timeout)
        except Timeout:
            process.kill_group()
            raise
        if not self._channel.up:
            raise LabError(f"{self.name} went down\n{self._machine.console_tail()}")
        if check and status != 0:
            raise LabError(f"command failed\n{process.transcript(40)}")
        return process.result()

    def python(self, source: str, user: str | None = None, **options: Any) -> Result:
        """Run a snippet with the standard library. The options are those of run()."""
        __tracebackhide__ = True
        return self.run(["python3", "-ISu", "-c", textwrap.dedent(source)], user, **options)

    def read(self, path: str) -> str:
        return self._channel.call("read", path).decode(errors="replace")

    def write(self, path: str, data: str | bytes) -> None:
        self._channel.call("write", path, _as_bytes(data))

    def listdir(self, path: str) -> list[str]:
        return sorted(self._channel.call("listdir", path))

    # Faults

    def drop_rdma(self, interface: str | None = None) -> Fault:
        return self._fault(f"udp dport {ROCE_PORT}", interface)

    def drop_large(self, over: int = 1500, interface: str | None = None) -> Fault:
        return self._fault(f"meta length > {over}", interface)

    def drop_some(self, percent: int, interface: str | None = None) -> Fault:
        """Adding or deleting a netem qdisc would fail the QPs that send at that instant."""
        return self._fault(f"udp dport {ROCE_PORT} numgen random mod 100 < {percent}", interface)

    def drop_all(self, interface: str | None = None) -> Fault:
        return self._fault("", interface)

    def hw_counter(self, name: str, device: str = "rxe0") -> int:
        return int(self.read(f"/sys/class/infiniband/{device}/ports/1/hw_counters/{name}"))

    def count(self, match: str, interface: str | None = None) -> Fault:
        """Count the arriving packets that an nftables expression matches, and let them pass."""
        return self._fault(match, interface, "accept")

    def _fault(self, match: str, interface: str | None, verdict: str = "drop") -> Fault:
        self._faults.append(Fault(self._channel, match, interface, verdict))
        return self._faults[-1]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """On leaving, ends the drops and kills the processes that began inside, and no others."""
        faults, processes = len(self._faults), len(self.processes)
        try:
            yield
        finally:
            for fault in self._faults[faults:]:
                fault.end()
            for process in self.processes[processes:]:
                process.kill_group()
            for process in self.processes[processes:]:
                process.wait()
            del self._faults[faults:], self.processes[processes:]

    # Each change returns the time just before it, so that its effects all come later.

    def set_link(self, interface: str, up: bool) -> float:
        return self._change("ip", "link", "set", interface, "up" if up else "down")

    def set_mtu(self, interface: str, mtu: int) -> float:
        return self._change("ip", "link", "set", interface, "mtu", mtu)

    def add_address(self, interface: str, cidr: str) -> float:
        return self._change("ip", "address", "add", cidr, "dev", interface)

    def remove_address(self, interface: str, cidr: str) -> float:
        return self._change("ip", "address", "delete", cidr, "dev", interface)

    def add_device(self, name: str, interface: str) -> float:
        return self._change("rdma", "link", "add", name, "type", "rxe", "netdev", interface)

    def remove_device(self, name: str) -> float:
        """This blocks until every process has closed the device."""
        return self._change("rdma", "link", "delete", name)

    def _change(self, *argv: object) -> float:
        time = now()
        self.run(argv)
        return time

    # RDMA state

    def gid_index(self, device: str, ip: str) -> int | None:
        """Where the address is in the device's GID table, or None if it is not there."""
        wanted = ipaddress.IPv6Address(ip if ":" in ip else f"::ffff:{ip}").exploded
        return self._channel.call("gids", device).get(wanted)

    def resources(self) -> dict[str, int]:
        """Totals over all devices, including what the kernel holds for itself."""
        devices = json.loads(self.run(["rdma", "--json", "resource", "show"]).out)
        return {kind: sum(device[kind] for device in devices)
                for kind in ("qp", "cq", "mr", "pd", "cm_id")}

    # Power. Apart from reboot() and start_systemd(), these are for Lab.

    def reboot(self) -> float:
        """Cut the power and boot again. Returns the time of the cut once the guest is ready."""
        time = now()
        self.power_off()
        self.power_on()
        self.wait_for_boot()
        return time

    def start_systemd(self) -> None:
        """Make systemd PID 1, with only its journal running. The next reset reboots the guest."""
        self._has_systemd = True
        self._channel.call("start_systemd")
        wait_until(lambda: self.run("systemctl is-active lab.target", check=False).status == 0,
                   BOOT_SECONDS, "systemd to start")

    def power_on(self) -> None:
        self._has_systemd = False
        self._channel = Channel(self._machine)

    def wait_for_boot(self) -> None:
        self._channel.wait_for_boot(BOOT_SECONDS)

    def power_off(self) -> None:
        self._channel.close()

    def reset(self) -> list[str]:
        """Undo what a test did, by a reboot if nothing less will do. Returns what was wrong."""
        problems = []
        self.processes, self._faults = [], []
        try:
            if not self._has_systemd:
                self._channel.call("reset")
        except (LabError, OSError) as error:
            problems.append(f"cannot reset {self.name}: {error}")
        if failure := self._machine.kernel_failure():
            problems.insert(0, f"the kernel of {self.name} failed:\n{failure}")
        if problems or self._has_systemd:
            self.reboot()
        return problems


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data
