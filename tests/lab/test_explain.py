"""Tests rdmactl explain on the real output of RDMA tools whose packets are dropped."""

import json
import re

from harness import wait_until
from support import RETRY_EXC

PORTS = {"rping": 18515, "ibv_rc_pingpong": 18516, "ib_write_bw": 18517}


def start(tool, host, server):
    gid, port = host.gid_index("rxe0", host.ip), PORTS[tool]
    peer = [] if host is server else [server.ip]
    arguments = {
        "rping": ["-s" if host is server else "-c", "-v", "-a", server.ip],
        "ibv_rc_pingpong": ["-d", "rxe0", "-g", gid, "-e", "-n", 10000000, *peer],
        "ib_write_bw": ["-d", "rxe0", "-x", gid, "-s", 900, "-t", 4, "-n", 100000, "-F", *peer],
    }[tool]
    # ib_write_bw spins on its CQ, and the guest has one CPU.
    return host.spawn(["nice", "env", "LD_PRELOAD=/usr/local/bin/finite-retries.so", "stdbuf",
                       "-oL", tool, "-p", port, *arguments], user="app")


def all_listen(host):
    listeners = host.run("ss -Hltn; rdma resource show cm_id").out
    return all(f":{port}" in listeners for port in PORTS.values())


def failed_end(ends):
    """Waits for an end to report a failed request. An idle end sees only a disconnect."""
    def names_a_status(end):
        return any(re.search(r"status (?!5\b)\d|retry", line.text) for line in end.errors[:])

    return wait_until(lambda: next(filter(names_a_status, ends), None), 20, "a failed completion")


def test_explain_finds_the_retries_running_out_in_each_tools_output(lab):
    servers = {tool: start(tool, lab.b, lab.b) for tool in PORTS}
    wait_until(lambda: all_listen(lab.b), 20, "the servers to listen")
    # Only ib_write_bw sends packets of about 900 bytes, and only ibv_rc_pingpong full ones.
    counters = [lab.b.count(f"udp dport 4791 meta length {size}") for size in ("900-999", "> 999")]
    clients = {tool: start(tool, lab.a, lab.b) for tool in PORTS}
    clients["rping"].expect("ping data", timeout=20)
    wait_until(lambda: all(counter.packets() > 20 for counter in counters), 20, "traffic")
    fault = lab.b.drop_rdma()

    for tool in PORTS:
        failed = failed_end([clients[tool], servers[tool]])
        log = "".join(f"{line.text}\n" for line in failed.lines + failed.errors)
        result = lab.a.run(["rdmactl", "explain", "--json"], "app", check=False, input=log)
        report = json.loads(result.out)
        error = report["first_error"]
        assert result.status == 1 and report["causes"], tool
        assert (error["kind"], error["status"], error["name"]) == (
            "completion", RETRY_EXC, "RETRY_EXC_ERR"), tool
    assert fault.packets() > 0
