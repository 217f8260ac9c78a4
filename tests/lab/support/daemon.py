"""rdmad on a guest, with a subscription to its events."""

import json
import signal
from typing import Any, NamedTuple, Sequence

from harness import Host, Lab

from . import schema
from .records import Records


class Daemon:
    """`process` and `events` are replaced at each start."""

    def __init__(self, host: Host, *arguments: str, wrapper: Sequence[str] = (),
                 wait: bool = True) -> None:
        self.host = host
        self._command = [*wrapper, "rdmad", *arguments]
        self.start(wait)

    def start(self, wait: bool = True) -> None:
        self.process = self.host.spawn(self._command)
        if wait:
            self.wait_until_ready()

    def wait_until_ready(self) -> None:
        self.subscribe()
        self.events.expect("snapshot")

    def subscribe(self) -> None:
        self.process.expect("is ready", errors=True)
        self.events = Records(self.host.spawn(["rdmactl", "events", "--json", "--snapshot"]))

    def has_no_dead_owners(self) -> bool:
        """Whether every connection and listener in the latest snapshot has a running owner."""
        snapshot = self.events.expect("snapshot")
        owners = {held["pid"] for held in snapshot["connections"] + snapshot["listeners"]}
        return owners <= {process.pid for process in self.host.processes if process.running}

    def kill(self) -> None:
        self.process.signal(signal.SIGKILL)
        assert self.process.wait() == -signal.SIGKILL

    def ask(self, *arguments: object, user: str | None = None) -> dict[str, Any]:
        """What `rdmactl ARGUMENTS --json` prints, whether or not all is fine."""
        result = self.host.run(["rdmactl", *arguments, "--json"], user, check=False)
        assert result.status in (0, 1) and result.out, result
        reply = json.loads(result.out)
        if arguments[0] == "status":
            schema.validate(reply)
        return reply

    def connections(self, user: str | None = None) -> list[dict[str, Any]]:
        return self.ask("status", user=user)["connections"]

    def connection(self, id: str | None = None) -> dict[str, Any]:
        """The one with that id, or the only one."""
        only, = (shown for shown in self.connections() if id in (None, shown["id"]))
        return only


class Daemons(NamedTuple):
    a: Daemon
    b: Daemon

    def resubscribe(self) -> bool:
        """Start `events` afresh. Returns whether both have forgotten every dead application."""
        for daemon in self:
            daemon.events.process.kill_group()
            daemon.subscribe()
        return all([daemon.has_no_dead_owners() for daemon in self])


def start_daemons(lab: Lab, *arguments: str, wrapper: Sequence[str] = ()) -> Daemons:
    daemons = Daemons(*(Daemon(host, *arguments, wrapper=wrapper, wait=False)
                        for host in lab.hosts))
    for daemon in daemons:
        daemon.subscribe()
    for daemon in daemons:
        daemon.events.expect("snapshot")
    return daemons


def start_fast_failing_daemons(lab: Lab, *arguments: str, wrapper: Sequence[str] = ()) -> Daemons:
    """Start daemons whose managed QPs fail after 0.94 s, instead of 3.8 or 15 s."""
    for host in lab.hosts:
        host.write("/tmp/fast-failing.conf", "[connections]\nmanaged_ack_timeout = 15\n")
    return start_daemons(lab, "--config", "/tmp/fast-failing.conf", *arguments, wrapper=wrapper)
