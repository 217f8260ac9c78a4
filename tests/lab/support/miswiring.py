"""Networks that are built wrongly, as public reports describe them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Iterator

from harness import Host, Lab, wait_until


def on_both(lab: Lab, script: str) -> None:
    """Runs a shell script on each host, in which $N is the host's number and $P the other's."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host, n: host.run(f"set -e; N={n}; P={3 - n}\n{script}", timeout=60),
                      lab.hosts, (1, 2)))


def new_namespace(host: Host) -> int:
    """Returns the pid of a process in a new network namespace, which has a sysfs of its own."""
    holder = host.spawn(["unshare", "--net", "--mount", "sh", "-c",
                         "mount -t sysfs none /sys && echo ready && exec sleep 600"])
    holder.expect("ready")
    return holder.pid


def swap_cables(lab: Lab) -> None:
    """host-b's rxe0 and its addresses go to the second cable, and those of rxe1 to the first."""
    lab.b.run("""set -e
        for R in 0 1; do rdma link del rxe$R; ip address flush dev eth$R scope global; done
        ip address add 192.0.2.2/24 dev eth1; ip address add 2001:db8::2/64 dev eth1
        ip address add 198.51.100.2/24 dev eth0; ip address add 2001:db8:1::2/64 dev eth0
        rdma link add rxe0 type rxe netdev eth1; rdma link add rxe1 type rxe netdev eth0""")


@contextmanager
def router(lab: Lab, mtu: int) -> Iterator[None]:
    """Puts a router on the first rail, between 10.1.0.1 and 10.2.0.2. The hosts' MTU is 4200."""
    inside = new_namespace(lab.b)
    on_both(lab, "ip address flush dev eth0 scope global; ip link set eth0 mtu 4200")
    lab.a.run("ip address add 10.1.0.1/24 dev eth0 && ip route add 10.2.0.0/24 via 10.1.0.254")
    lab.b.run(f"""set -e
        rdma link del rxe0; ip link add left link eth0 netns {inside} type macvlan
        ip link add rail up mtu 4200 type veth peer right mtu 4200 netns {inside}
        nsenter -n -t {inside} sh -ec '
            echo 1 > /proc/sys/net/ipv4/ip_forward; ip link set left up; ip link set right up
            ip address add 10.1.0.254/24 dev left noprefixroute
            ip address add 10.2.0.254/24 dev right noprefixroute
            ip route add 10.1.0.0/24 dev left mtu lock {mtu}
            ip route add 10.2.0.0/24 dev right mtu lock {mtu}'
        ip address add 10.2.0.2/24 dev rail; ip route add 10.1.0.0/24 via 10.2.0.254
        rdma link add rxe0 type rxe netdev rail""")
    wait_until(lambda: "ACTIVE" in lab.b.read("/sys/class/infiniband/rxe0/ports/1/state"), 5,
               "the port behind the router")
    try:
        yield
    finally:  # A namespace that ends takes its links with it in the background.
        lab.b.run(f"ip link del rail && nsenter -n -t {inside} ip link del left")
        wait_until(lambda: "rxe0" not in lab.b.listdir("/sys/class/infiniband"), 10,
                   "the device to go")


@contextmanager
def pod(host: Host) -> Iterator[list[str]]:
    """Gives the command that enters a namespace whose veth is named eth0."""
    inside = new_namespace(host)
    host.run(f"ip link add pod up type veth peer eth0 netns {inside} && nsenter -n -t {inside} "
             "sh -c 'ip link set eth0 up && ip address add 10.244.0.5/24 dev eth0'")
    try:
        yield ["nsenter", "-n", "-m", "-t", str(inside)]
    finally:
        host.run("ip link del pod")


def share_subnet(lab: Lab, joined: bool) -> None:
    """Two rails in one subnet: on a cable each, or joined, as macvlans on the first cable."""
    link = "ip link add rail$R link eth0 up type macvlan" if joined else ""
    name = "rail$R" if joined else "eth$R"
    on_both(lab, f"""for R in 0 1; do
        rdma link del rxe$R; ip address flush dev eth$R scope global; {link}
        ip address add 10.0.$N.1$R/16 dev {name}; rdma link add rxe$R type rxe netdev {name}
        done""")
