"""What doctor does with a daemon missing, stopped or busy, and on saved reports."""

import signal
from concurrent.futures import ThreadPoolExecutor

import harness
from support import Daemon
from support.doctor import doctor

# Greets host-b's daemon from a source port, and prints the type and last byte of each message.
CALLER = """
import socket, struct, sys
def read(s):
    head = s.recv(4, socket.MSG_WAITALL)
    body = s.recv(struct.unpack(">I", head)[0], socket.MSG_WAITALL) if len(head) == 4 else b""
    return body and f"{body[0]:02x}:{body[-1]:02x}" or "closed"
def call(port):
    s = socket.socket()
    s.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    s.bind(("", port))
    s.connect(("192.0.2.2", 918))
    if read(s)[:2] != "01":
        return s, "turned away"
    s.sendall(b"\\0\\0\\0\\1\\xd0")
    return s, read(s)
"""


def helpers(host):
    return host.run("grep -lx rdmad-doctor /proc/[0-9]*/comm", check=False).out.split()


def compare(lab):
    with ThreadPoolExecutor() as pool:
        reports = pool.map(lambda host: host.run(["rdmactl", "doctor", "--save", "-"]), lab.hosts)
        for name, report in zip("ab", list(reports)):
            lab.a.write(f"/tmp/{name}.json", report.out)
    return doctor(lab.a, "--compare", "/tmp/a.json", "/tmp/b.json")


def test_saved_reports_show_two_faults_and_then_none(lab):
    lab.a.set_mtu("eth1", 9000)
    lab.b.run(["ip", "route", "add", lab.a.ip6, "dev", "eth1", "metric", "5"])
    compare(lab).expect("mtu_mismatch", "wrong_device").apply_fixes(lab)
    assert [[end["address"] for end in path["ends"]] for path in compare(lab).expect()["paths"]
            ] == [[lab.a.ip, lab.b.ip], [lab.a.ip2, lab.b.ip2]]


def test_without_a_remote_daemon_doctor_pings_the_remote_cm(lab):
    output = doctor(lab.a, lab.b.ip).expect()
    assert output["contact"] == "no_daemon"
    evidence = next(f["evidence"] for f in output["findings"] if f["cause"] == "unknown")
    assert "answered an RDMA CM request" in evidence and "Not seen" in evidence

    doctor(lab.a, "host-b").expect("wrong_device", "unknown")
    drop = lab.b.drop_rdma()
    doctor(lab.a, lab.b.ip).expect("rdma_filtered", "unknown")
    assert drop.packets() > 0


def test_without_a_local_daemon_root_can_probe_and_a_user_is_told_so(lab):
    Daemon(lab.b)
    assert doctor(lab.a, lab.b.ip).expect()["contact"] == "unprivileged"
    text = lab.a.run(["rdmactl", "doctor", lab.b.ip6]).out
    assert "All is well" in text and "NCCL_IB_GID_INDEX" in text and "rxe1/1" in text


def test_a_host_can_probe_itself(lab):
    Daemon(lab.a)
    output = doctor(lab.a, "localhost").expect()
    assert [probe["result"] for probe in output["probes"]] == ["ok"] * 8


def test_a_stopped_daemon_is_named_in_time(lab, daemons):
    daemons.b.process.signal(signal.SIGSTOP)
    output = doctor(lab.a, lab.b.ip).expect("unknown")
    assert "did not answer in time" in output.faults[0]["evidence"]
    daemons.b.process.signal(signal.SIGCONT)


def test_callers_are_admitted_limited_and_checked(lab):
    daemon = Daemon(lab.b)
    caller = lab.a.spawn(["python3", "-uc", CALLER + """
print(call(5000)[1])
calls = [call(700 + i) for i in range(5)]
print(*(answer for _, answer in calls))
sys.stdin.readline()
for (s, _), junk in zip(calls, [b"\\xff" * 4, b"\\0\\0\\0\\0", b"\\0\\0\\0\\4\\xd2\\0\\1\\xff",
                                b"\\0\\0\\0\\4\\xd2\\0\\x63\\0"]):
    s.sendall(junk)
    print(read(s), end=" ")
print()
"""])
    caller.expect("^turned away$")
    caller.expect("^d1:00 d1:00 d1:00 d1:00 d1:01$")  # Four are served; the fifth gets "busy".
    assert len(helpers(lab.b)) == 4
    caller.expect("^(closed ){4}$", since=caller.send(""))
    harness.wait_until(lambda: not helpers(lab.b), 2, "the helpers to end")
    assert daemon.ask("status")["connections"] == []
    assert "signal" not in daemon.process.transcript()
