"""The layouts of a cluster's rails that two cables allow. No packet can cross between the cables.

Each function gives the `ip` commands for one rail of one host. The rail's address is address().
"""

from contextlib import contextmanager
from typing import Callable, Iterator

from harness import Lab, wait_until

Layout = Callable[[int, int], list[str]]


def address(rail: int, host: int) -> str:
    return f"10.{rail}.{host}.2"


def subnet_each(rail: int, host: int) -> list[str]:
    return [f"address add {address(rail, host)}/16 dev eth{rail}"]


def one_subnet(rail: int, host: int) -> list[str]:
    return [f"address add {address(rail, host)}/8 dev eth{rail}"]


def routed(rail: int, host: int) -> list[str]:
    return [f"address add {address(rail, host)}/31 dev eth{rail}",
            f"route add 10.{rail}.0.0/16 dev eth{rail}"]


def one_routed(rail: int, host: int) -> list[str]:
    return (routed if rail else subnet_each)(rail, host)


def by_interface(rail: int, host: int) -> list[str]:
    """Each interface has a route to all rails, and there are no rules for source addresses."""
    return [f"address add {address(rail, host)}/31 dev eth{rail}",
            f"route add 10.0.0.0/8 dev eth{rail} metric {100 + rail}"]


def vlans(rail: int, host: int) -> list[str]:
    return [f"link add vlan{rail} up link eth{rail} type vlan id {100 + rail}",
            f"address add {address(rail, host)}/16 dev vlan{rail}"]


def bond(rail: int, host: int) -> list[str]:
    """Both cables in one active-backup bond, which has the address of rail 0."""
    create = ["link add bond0 up type bond mode active-backup miimon 50",
              f"address add {address(0, host)}/16 dev bond0"]
    return ([] if rail else create) + [f"link set eth{rail} down",
                                       f"link set eth{rail} master bond0"]


def build(lab: Lab, layout: Layout) -> None:
    """The devices are made last: joining a bond takes a link down, which kills a device's CM."""
    interfaces = ["bond0"] if layout is bond else ["eth0", "eth1"]
    for number, host in enumerate(lab.hosts, 1):
        commands = [command for rail in (0, 1)
                    for command in (f"address flush dev eth{rail}", *layout(rail, number))]
        host.run("rdma -b -", input="link delete rxe0\nlink delete rxe1\n")
        host.run("ip -b -", input="\n".join(commands) + "\n")
        host.run("rdma -b -", input="".join(f"link add rxe{rail} type rxe netdev {name}\n"
                                            for rail, name in enumerate(interfaces)))
        for rail in range(len(interfaces)):
            wait_until(lambda: host.gid_index(f"rxe{rail}", address(rail, number)) is not None
                       and "ACTIVE" in host.read(f"/sys/class/infiniband/rxe{rail}/ports/1/state"),
                       10, f"the port of rxe{rail}")


@contextmanager
def speed(lab: Lab, interface: str, megabits: int) -> Iterator[None]:
    """A virtual NIC reports any speed that is set, and Soft-RoCE reports its NIC's."""
    def apply(value: int) -> None:
        for host in lab.hosts:
            host.python(f"""
                import _socket, ctypes, fcntl
                SIOCETHTOOL, ETHTOOL_GSET, ETHTOOL_SSET = 0x8946, 1, 2
                command = (ctypes.c_uint16 * 22)(ETHTOOL_GSET)  # struct ethtool_cmd
                request = {interface!r}.encode().ljust(16, b"\\0") + bytes(ctypes.pointer(command))
                fcntl.ioctl(_socket.socket(), SIOCETHTOOL, request.ljust(40, b"\\0"))
                command[0], command[6], command[14] = ETHTOOL_SSET, {value & 0xffff}, {value >> 16}
                fcntl.ioctl(_socket.socket(), SIOCETHTOOL, request.ljust(40, b"\\0"))
            """)

    apply(megabits)
    try:
        yield
    finally:
        apply(0xffffffff)  # SPEED_UNKNOWN
