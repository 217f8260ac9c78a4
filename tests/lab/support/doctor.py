"""rdmactl doctor: its JSON output, and the fixes that it prints."""

import json
from typing import Any

from harness import Host, Lab

TIME_LIMIT = 15
ARP = {"net/ipv4/conf/all/arp_ignore": 1, "net/ipv4/conf/all/arp_announce": 2}


class DoctorOutput(dict):
    """`faults` are the errors and warnings. Info depends on what earlier tests did to the links."""

    def __init__(self, text: str, seconds: float = 0) -> None:
        super().__init__(json.loads(text))
        self.seconds = seconds
        self.faults = [finding for finding in self["findings"] if finding["severity"] != "info"]
        self.causes = [finding["cause"] for finding in self.faults]
        assert self.faults == self["findings"][:len(self.faults)]
        assert self["fine"] == (not self.faults)

    def probe(self, sender: str, receiver: str) -> dict[str, Any]:
        only, = [probe for probe in self["probes"]
                 if (probe["from"]["address"], probe["to"]["address"]) == (sender, receiver)]
        return only

    def expect(self, *causes: str) -> "DoctorOutput":
        __tracebackhide__ = True
        assert self.causes == list(causes), json.dumps(self.faults, indent=1)
        return self

    def apply_fixes(self, lab: Lab) -> None:
        __tracebackhide__ = True
        assert self.faults
        for finding in self.faults:
            assert finding["fix_is_command"], finding
            {host.name: host for host in lab.hosts}[finding["host"]].run(finding["fix"])


def doctor(host: Host, *arguments: str, user: str | None = "app") -> DoctorOutput:
    result = host.run(["rdmactl", "doctor", "--json", *arguments], user=user, check=False,
                      timeout=2 * TIME_LIMIT)
    assert result.status in (0, 1) and result.out, result.err
    output = DoctorOutput(result.out, result.seconds)
    assert result.status == (1 if output.faults else 0)
    assert result.seconds < TIME_LIMIT
    return output


class ClusterOutput(DoctorOutput):
    """`named` has each fault's host, device and cause, and `results` each port's result."""

    def __init__(self, text: str, seconds: float) -> None:
        super().__init__(text, seconds)
        self.named = [(fault["host"], fault["device"], fault["cause"]) for fault in self.faults]
        self.results = {(host["host"], port["device"]): port["result"]
                        for host in self["hosts"] for port in host["ports"]}


def doctor_hosts(host: Host, hosts: str, user: str | None = None) -> ClusterOutput:
    result = host.run(["rdmactl", "doctor", "--json", "--hosts", hosts], user=user, check=False,
                      timeout=6 * TIME_LIMIT)
    assert result.status in (0, 1) and result.out, result.err
    output = ClusterOutput(result.out, result.seconds)
    print(json.dumps(output["findings"], indent=1), output.results)
    assert result.status == (1 if output.faults else 0)
    return output


def order(host: Host, examiner: str, examined: str) -> dict[str, Any]:
    """Sends one order to the host's control socket, as root. The reply's report is parsed."""
    request = json.dumps({"command": "order", "examiner": examiner, "host": examined})
    reply = json.loads(host.python(f"""
        import socket
        control = socket.socket(socket.AF_UNIX)
        control.connect("/run/rdmad/control.sock")
        control.sendall({request!r}.encode())
        control.shutdown(socket.SHUT_WR)
        print(control.makefile().read())""").out)
    return reply | {"report": json.loads(reply.get("report") or "null")}
