"""A drop of RDMA under traffic, with all that must hold while it lasts and after it."""

from typing import Any, Sequence

from harness import Host

from .daemon import Daemons
from .records import Records
from .statuses import RETRY_EXC
from .traffic import Traffic


class Outage:
    """Creating one starts the drop, and waits until applications and daemons report the error."""

    def __init__(self, daemons: Daemons, pairs: Sequence[tuple[Traffic, Records]],
                 dropping: Sequence[Host], interface: str = "eth0") -> None:
        self._daemons = daemons
        self._clients = [client for client, _ in pairs]
        self._before = self._shown()
        self._faults = [host.drop_rdma(interface) for host in dropping]
        self.started = self._faults[-1].started
        for client, server in pairs:
            for application in client, server:
                assert application.expect("down")["status"] == RETRY_EXC
            for daemon in daemons:
                event = daemon.events.expect("connection.down", connection=client.first["id"])
                assert event["error"]["status"] == RETRY_EXC
        for shown in self._shown():
            error = shown["last_error"]
            assert (shown["state"], error["status"], error["name"]) == (
                "recovering", RETRY_EXC, "RETRY_EXC_ERR")

    def _shown(self) -> list[dict[str, Any]]:
        by_id = [{shown["id"]: shown for shown in daemon.connections()} for daemon in self._daemons]
        return [shown[client.first["id"]] for shown in by_id for client in self._clients]

    def end(self) -> str:
        """Ends the drop and checks the healing. Returns the times, as a figure."""
        assert sum(fault.packets() for fault in self._faults) > 0
        assert all(len(client.all("up")) == 1 for client in self._clients)
        ended = min(fault.end() for fault in self._faults)
        healed = [client.heals(ended, timeout=2) for client in self._clients]
        for client, report in zip(self._clients, healed):
            assert (report["lkey"], report["rkey"]) == (client.first["lkey"], client.first["rkey"])
        for old, new in zip(self._before, self._shown()):
            assert (new["state"], new["generation"]) == ("ready", 2)
            assert new["qpn"] != old["qpn"] and new["sq_psn"] != old["sq_psn"]
            assert new["last_error"]["status"] == RETRY_EXC
        noticed = max(client.expect("down").at for client in self._clients) - self.started
        return (f"noticed in {noticed:.2f} s, ended after {ended - self.started:.1f} s, "
                f"healed in {max(report.at for report in healed) - ended:.2f} s")
