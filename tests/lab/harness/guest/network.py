"""Builds the guest's network, and builds it anew after a test that changed it.

Comparing states would miss a link that went down and came back, which on Linux 6.12 leaves the
device's CM dead. So the agent subscribes to rtnetlink, and any notification counts as a change.
"""

import _socket  # The socket module takes ten times as long to import.
import ctypes
import fcntl
import os
import time

from system import read, run, write
from topology import CABLES

DEVICES = "/sys/class/infiniband"
INTERFACES = "/sys/class/net"
SETTLE_SECONDS = 10

# RTMGRP_* for links, traffic control, and IPv4 and IPv6 addresses and routes.
NOTIFICATIONS = 0x1 | 0x8 | 0x10 | 0x40 | 0x100 | 0x400

SIOCETHTOOL, ETHTOOL_SGRO = 0x8946, 0x2c

SYSCTLS = {
    "core/default_qdisc": "pfifo_fast",  # fq_codel drops packets that wait for the emulator.
    "ipv4/tcp_no_metrics_save": 1,  # One test's round-trip times must not reach the next.
    "ipv6/conf/all/keep_addr_on_down": 1,
    **{f"ipv6/conf/{cable.interface}/{name}": 0
       for cable in CABLES for name in ("accept_dad", "accept_ra")},
}


class Network:
    def __init__(self, number: int) -> None:
        self._number = number
        self._built_devices: dict[str, int] | None = None
        self._monitor = _socket.socket(_socket.AF_NETLINK, _socket.SOCK_RAW, _socket.NETLINK_ROUTE)
        self._monitor.bind((0, NOTIFICATIONS))
        self._monitor.setblocking(False)

    def restore(self) -> None:
        if self._notified() or _devices() != self._built_devices:
            self._built_devices = None
            self._tear_down()
            self._build()
            self._notified()
            self._built_devices = _devices()
        else:
            _batch("ip", [f"neighbour flush dev {cable.interface} nud all" for cable in CABLES])

    def _notified(self) -> bool:
        """Whether anything has changed since the last call."""
        changed = False
        while True:
            try:
                self._monitor.recv(1)
            except BlockingIOError:
                return changed
            except OSError:
                pass  # ENOBUFS: more changes than the socket holds.
            changed = True

    def _tear_down(self) -> None:
        _batch("rdma", [f"link delete {name}" for name in _devices()])
        ours = ["lo"] + [cable.interface for cable in CABLES]
        for name in os.listdir(INTERFACES):
            # Deleting one end of a veth pair takes the other with it.
            if name not in ours and os.path.isdir(f"{INTERFACES}/{name}"):
                _batch("ip", [f"link delete {name}"])
        # Deleting a qdisc that is not there is an error, so look first. Handle 0: is the default.
        commands = []
        for line in _batch("tc", ["qdisc show"]).strip().splitlines():
            _, kind, handle, _, interface, position, *_ = line.split()
            if kind in ("ingress", "clsact"):
                commands.append(f"qdisc delete dev {interface} {kind}")
            elif position == "root" and handle != "0:":
                commands.append(f"qdisc delete dev {interface} root")
        _batch("tc", commands)

    def _build(self) -> None:
        for name, value in SYSCTLS.items():
            write(f"/proc/sys/net/{name}", str(value).encode())
        commands = ["link set lo up", "route flush table main"]
        for cable in CABLES:
            name = cable.interface
            self._disable_gro(name)
            commands += [
                f"link set {name} down",  # This forgets its neighbours and routes as well.
                f"address flush dev {name}",
                f"link set {name} mtu 1500 txqueuelen 10000 up",
                *(f"address add {cidr} dev {name}" for cidr in cable.addresses(self._number)),
            ]
        _batch("ip", commands)
        _wait_for_links()
        _batch("rdma", [f"link add {cable.device} type rxe netdev {cable.interface}"
                        for cable in CABLES if cable.device])

    def _disable_gro(self, interface: str) -> None:
        """Merged TCP segments would look like large packets to a drop by size."""
        request = (ctypes.c_uint32 * 2)(ETHTOOL_SGRO, 0)
        ifreq = interface.encode().ljust(16, b"\0") + bytes(ctypes.pointer(request))
        fcntl.ioctl(self._monitor, SIOCETHTOOL, ifreq.ljust(40, b"\0"))


def gids(device: str) -> dict[str, int]:
    """The index of each GID among the first 32; reading all 1,024 would take too long."""
    table = {}
    for index in reversed(range(32)):
        table[read(f"{DEVICES}/{device}/ports/1/gids/{index}").decode().strip()] = index
    return table


def _devices() -> dict[str, int]:
    """Each RDMA device with its inode, which tells it from an earlier one of the same name."""
    return {entry.name: entry.inode() for entry in os.scandir(DEVICES)}


def _wait_for_links() -> None:
    """The kernel finishes raising a link in the background; its link-local address comes last."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        rows = [line.split() for line in read("/proc/net/if_inet6").decode().splitlines()]
        tentative = any(int(row[4], 16) & 0x40 for row in rows)
        ready = {row[5] for row in rows if row[0].startswith("fe80")}
        if not tentative and all(cable.interface in ready for cable in CABLES):
            return
        if time.monotonic() > deadline:
            raise RuntimeError(f"the links did not come up in {SETTLE_SECONDS} s")
        time.sleep(0.01)


def _batch(tool: str, commands: list[str]) -> str:
    if not commands:
        return ""
    status, output = run([tool, "-b", "-"], "\n".join(commands) + "\n")
    if status != 0:
        raise RuntimeError(f"{tool} failed on {commands}: {output}")
    return output
