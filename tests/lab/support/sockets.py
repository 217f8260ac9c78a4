"""The guests' TCP sockets, and the settings that tests of them change."""

import json
from contextlib import contextmanager
from typing import Any, Iterator, NamedTuple, Sequence

from harness import Host, Process

DAEMON_PORT = 918


class Socket(NamedTuple):
    state: str
    local: str  # With "%INTERFACE" after the address, if it is bound to one.
    port: int
    remote: str
    remote_port: int


def tcp_sockets(host: Host) -> list[Socket]:
    found = []
    for line in host.run(["ss", "-Htan"]).out.splitlines():
        state, _, _, local, remote = line.split()
        (local, port), (remote, remote_port) = local.rsplit(":", 1), remote.rsplit(":", 1)
        found.append(Socket(state, local, int(port), remote, int(remote_port.replace("*", "0"))))
    return found


def peer_sockets(host: Host) -> list[Socket]:
    return [each for each in tcp_sockets(host)
            if each.state == "ESTAB" and DAEMON_PORT in (each.port, each.remote_port)]


def ping_each(host: Host, addresses: Sequence[str], user: str = "app") -> list[dict[str, Any]]:
    """The replies to one ping after another, on one control connection."""
    output = host.python("""
        import socket, sys
        control = socket.socket(socket.AF_UNIX)
        control.connect("/run/rdmad/control.sock")
        replies = control.makefile()
        for address in sys.stdin.read().split():
            control.sendall(b'{"command": "ping", "host": "%s"}\\n' % address.encode())
            print(replies.readline(), end="")
        """, user, input=" ".join(addresses), timeout=60).out
    return [json.loads(line) for line in output.splitlines()]


def hold_ports(host: Host, ports: Sequence[int]) -> Process:
    """Listen on the ports until the process's stdin closes."""
    holder = host.spawn(["python3", "-ISuc", f"""if True:
        import socket, sys
        held = [socket.create_server(("", port)) for port in {ports!r}]
        print("holding")
        sys.stdin.read()"""])
    holder.expect("holding")
    return holder


@contextmanager
def sysctl(hosts: Sequence[Host], name: str, value: int) -> Iterator[None]:
    path = f"/proc/sys/net/{name}"
    old = [host.read(path) for host in hosts]
    try:
        for host in hosts:
            host.write(path, str(value))
        yield
    finally:
        for host, text in zip(hosts, old):
            host.write(path, text)
