"""rdmad on a guest, with a subscription to its events."""

import json
import signal
from typing import Any, NamedTuple

from harness import Host, Lab

from .records import Records


class Daemon:
    """`process` and `events` are replaced at each start."""

    def __init__(self, host: Host, *arguments: str, wait: bool = True) -> None:
        self.host = host
        self._arguments = arguments
        self.start(wait)

    def start(self, wait: bool = True) -> None:
        self.process = self.host.spawn(["rdmad", *self._arguments])
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        self.process.expect("is ready", errors=True)
        self.events = Records(self.host.spawn(["rdmactl", "events", "--json", "--snapshot"]))
        self.events.expect("snapshot")

    def kill(self) -> None:
        self.process.signal(signal.SIGKILL)
        assert self.process.wait() == -signal.SIGKILL

    def ask(self, *arguments: object, user: str | None = None) -> dict[str, Any]:
        """What `rdmactl ARGUMENTS --json` prints, whether or not all is fine."""
        result = self.host.run(["rdmactl", *arguments, "--json"], user, check=False)
        assert result.status in (0, 1) and result.out, result
        return json.loads(result.out)

    def connections(self, user: str | None = None) -> list[dict[str, Any]]:
        return self.ask("status", user=user)["connections"]

    def connection(self) -> dict[str, Any]:
        """The only one."""
        only, = self.connections()
        return only


class Daemons(NamedTuple):
    a: Daemon
    b: Daemon


def start_daemons(lab: Lab, *arguments: str) -> Daemons:
    daemons = Daemons(*(Daemon(host, *arguments, wait=False) for host in lab.hosts))
    for daemon in daemons:
        daemon.wait_until_ready()
    return daemons
