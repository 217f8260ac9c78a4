"""The packages on host-a, under systemd as PID 1. The tests share one installation."""

import json
import re
import signal

import pytest

from harness import now, wait_until
from support import RETRY_EXC, Daemon, rdmactl, schema, start_both_ways, start_server, start_traffic
from support.building import assert_external_program_runs, packages, replace_dpkg_database
from support.claims import assert_only_owners_claims_count
from support.doctor import doctor
from support.hostile import SHOWN, assert_plain, start_hostile
from support.sockets import DAEMON_PORT, hold_ports

DROP_INS = "/etc/rdmad/rdmad.conf.d"
DROP_IN = f"{DROP_INS}/lab.conf"
# What the lab has put there would shadow the packages.
UNSTAGE = """
    rm -r /usr/local/sbin/rdmad /usr/local/bin/rdmactl /usr/local/include /usr/local/lib \\
        /usr/local/share /usr/lib/x86_64-linux-gnu/librdmaclient.so.*
    """


class Service:
    def __init__(self, host):
        self.host = host

    def install(self):
        return self.host.run("dpkg --install /run/*.deb", timeout=180)

    def systemctl(self, *arguments, check=True):
        return self.host.run(["systemctl", *arguments], check=check, timeout=60)

    def show(self):
        properties = "ActiveState,MainPID,NRestarts,StatusText"
        shown = self.systemctl("show", "rdmad", f"--property={properties}").out
        return dict(line.split("=", 1) for line in shown.splitlines())

    def wait_for_status(self, text):
        return wait_until(lambda: (shown := self.show())["ActiveState"] == "active"
                          and text in shown["StatusText"] and shown, 30, f"the status {text}")

    def journalctl(self, *arguments):
        return self.host.run(["journalctl", "--unit=rdmad", *arguments]).out

    def entries(self, *matches):
        return [json.loads(line) for line in self.journalctl("-o", "json", *matches).splitlines()]


@pytest.fixture(scope="module")
def service(booted_lab):
    host = booted_lab.a
    try:
        for package in packages():
            host.write(f"/run/{package.name}", package.read_bytes())
        host.run(UNSTAGE)
        replace_dpkg_database(host)
        for each in booted_lab.hosts:  # Emulated heartbeats take CPU that systemd and dpkg need.
            each.run(["mkdir", "-p", DROP_INS])
            each.write(f"{DROP_INS}/calm.conf", "[heartbeat]\ninterval = 1s\n")
        host.start_systemd()
        service = Service(host)
        service.install()
        Daemon(booted_lab.b)
        yield service
    finally:
        booted_lab.reset()


@pytest.fixture
def lab(booted_lab, service):
    with booted_lab.a.scope(), booted_lab.b.scope():
        service.wait_for_status("Connections: none")
        yield booted_lab
        schema.validate_events(booted_lab)


def test_daemon_runs_unprivileged_in_its_sandbox(lab, service, figure):
    assert lab.a.read("/proc/1/comm") == "systemd\n"
    assert service.systemctl("is-enabled", "rdmad", "rdmad.socket").out.split() == ["enabled"] * 2
    status = lab.a.read(f"/proc/{service.show()['MainPID']}/status")
    uid = re.search(r"^rdmad:x:(\d+)", lab.a.read("/etc/passwd"), re.M)[1]
    for line in f"Uid:\t{uid}\t", "CapEff:\t0000000000000400", "CapBnd:\t0000000000000400":
        assert line in status
    assert "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert "rdmad-admin:" in lab.a.read("/etc/group")
    rating = lab.a.run("systemd-analyze security --offline=yes --threshold=25 "
                       "/lib/systemd/system/rdmad.service", timeout=60).out
    figure(re.search(r"Overall exposure level.*?: [\d.]+", rating)[0])
    rdmactl(lab.a, "ping", lab.b.ip)
    for asker, other in lab.hosts, reversed(lab.hosts):  # Doctor's helpers inherit the sandbox.
        verdict = doctor(asker, other.ip).expect()
        assert [probe["result"] for probe in verdict["probes"]] == ["ok"] * 8
        assert "unknown" not in [finding["cause"] for finding in verdict["findings"]]


def test_daemon_in_its_sandbox_finds_the_owner_of_a_qp(lab):
    assert_only_owners_claims_count(lab)


def test_programs_build_and_run_from_the_packages(lab):
    start_server(lab.b)
    assert_external_program_runs(lab.a, lab.b, "/lib/x86_64-linux-gnu")


@pytest.mark.long
def test_traffic_outlasts_all_that_is_done_to_the_service(lab, service, figure):
    def assert_replaced(old):
        new = service.wait_for_status("Connections: 2 ready")
        assert new["MainPID"] != old["MainPID"]
        for client, server in pairs:
            client.assert_undisturbed()
            assert not server.all("failed") + server.all("down")
        return new

    lab.a.run("mkdir /run/systemd/system/rdmad.service.d")
    lab.a.write("/run/systemd/system/rdmad.service.d/lab.conf", "[Service]\nWatchdogSec=4s\n")
    service.systemctl("daemon-reload")
    service.systemctl("stop", "rdmad")
    assert (shown := service.show())["ActiveState"] == "inactive"
    pairs = start_both_ways(lab, "--size", 256)  # The socket starts it.
    # They would take two thirds of the guest's one CPU from systemd and dpkg.
    lab.a.run(["renice", "19", "-g", pairs[0][0].process.pid, pairs[1][1].process.pid])
    shown = assert_replaced(shown)
    started = now()

    lab.a.write(DROP_IN, "[heartbeat]\nintervall = 50ms\n")
    assert service.systemctl("reload", "rdmad", check=False).status != 0
    assert f"{DROP_IN}:2: there is no key" in service.journalctl("--priority=err")
    lab.a.write(DROP_IN, "[metrics]\nlisten = 9918\n")
    service.systemctl("reload", "rdmad")
    assert "rdmad_peers 1" in lab.a.run("busybox wget -qO- http://127.0.0.1:9918/metrics").out
    wait_until(lambda: now() - started > 5, 10, "more than the watchdog's time to pass")
    assert service.show()["MainPID"] == shown["MainPID"]

    restart = service.systemctl("restart", "rdmad")
    shown = assert_replaced(shown)

    lab.a.run(["kill", f"-{signal.SIGSTOP.value}", shown["MainPID"]])
    wait_until(lambda: service.show()["NRestarts"] == "1", 20, "the watchdog")
    shown = assert_replaced(shown)
    assert "Watchdog timeout" in service.journalctl()

    service.install()
    assert_replaced(shown)
    assert "9918" in lab.a.read(DROP_IN)
    figure(f"systemctl restart took {restart.seconds:.1f} s")


def test_journal_records_each_step_of_a_fault(lab, service):
    client, _ = start_traffic(lab.a, lab.b)
    shown, = json.loads(rdmactl(lab.a, "status", "--json").out)["connections"]
    fault = lab.b.drop_rdma()
    client.expect("down", since=fault.started)
    service.wait_for_status("1 recovering")
    assert fault.packets() > 0
    client.heals(fault.end(), timeout=5)

    match = f"RDMAD_CONNECTION={shown['id']}"
    wait_until(lambda: service.entries(match, "RDMAD_GENERATION=2"), 10, "the last entry")
    entries = [entry for entry in service.entries(match) if "stalled" not in entry["RDMAD_TYPE"]]
    assert [(entry["RDMAD_TYPE"], entry["PRIORITY"]) for entry in entries] == [
        ("connection.up", "6"), ("connection.down", "4"), ("connection.up", "6")]
    assert entries[1]["RDMAD_ERROR_STATUS"] == str(RETRY_EXC)
    assert entries[0]["MESSAGE_ID"] == entries[2]["MESSAGE_ID"] != entries[1]["MESSAGE_ID"]
    told = service.journalctl("--catalog")
    assert re.search(r"path\.down .*\n.*Subject: The RDMA path to 192.0.2.2 is down", told)
    assert f"Subject: An RDMA connection to {lab.b.ip} lost its QPs" in told


def test_journal_keeps_foreign_text_in_its_field(lab, service):
    start_server(lab.b)
    start_hostile(lab.a, lab.b)
    entry, = wait_until(lambda: service.entries(f"RDMAD_PEER={SHOWN}"), 10, "the entry")
    assert SHOWN in entry["MESSAGE"] and "A" not in entry
    assert_plain(service.journalctl("--output=cat", "_COMM=rdmad"))


def test_stopped_journal_and_a_storm_cost_only_lines(lab, service):
    """The journal's socket holds fewer entries than these, and then refuses."""
    count = 250

    def accounted_for():
        entries = service.entries(f"--after-cursor={cursor}", "--lines=all")
        told = sum(entry.get("RDMAD_TYPE") == "connection.up" for entry in entries)
        dropped = re.findall(r"(\d+) lines were dropped \(connection.up\)", json.dumps(entries))
        return dropped and told + sum(map(int, dropped)) == count

    journal = service.systemctl("show", "systemd-journald", "--property=MainPID", "--value").out
    cursor = service.entries("--lines=1")[0]["__CURSOR"]
    lab.b.spawn(["lab-many", "--listen", 7001], user="app").expect("listening")
    lab.a.run(["kill", "-STOP", journal.strip()])
    try:
        lab.a.spawn(["lab-many", lab.b.ip, 7001, count], user="app")
        service.wait_for_status(f"{count} ready")
    finally:
        lab.a.run(["kill", "-CONT", journal.strip()])
    wait_until(accounted_for, 15, "every line to be in the journal, or counted there")


@pytest.mark.long
def test_service_starts_while_its_port_is_held(lab, service):
    service.systemctl("stop", "rdmad")
    holder = hold_ports(lab.a, [DAEMON_PORT])
    service.systemctl("start", "rdmad")
    started = service.wait_for_status("Rails: 4 up")
    assert "cannot listen on TCP port 918, and will keep trying" in service.journalctl()
    holder.close_stdin()
    wait_until(lambda: "listening on TCP port 918 now" in service.journalctl(), 10, "the port")
    rdmactl(lab.b, "ping", lab.a.ip)
    assert service.show()["MainPID"] == started["MainPID"]


@pytest.mark.long
def test_service_reads_its_key_in_the_sandbox(lab, service):
    lab.a.write("/etc/rdmad/key", "0123456789abcdef" * 4)
    lab.a.run("chmod 600 /etc/rdmad/key")
    lab.a.write(f"{DROP_INS}/key.conf", "[access]\nkey_file = /etc/rdmad/key\n")
    try:
        refusal = rdmactl(lab.a, "reload", user="root", status=1).err
        assert "it must belong to the user that rdmad runs as" in refusal
        lab.a.run("chown rdmad /etc/rdmad/key")
        service.systemctl("reload", "rdmad")
        assert doctor(lab.a, "localhost")["contact"] == "made"
        assert "requires the shared key" in rdmactl(lab.a, "ping", lab.b.ip, status=1).err
    finally:
        lab.a.run(f"rm {DROP_INS}/key.conf")
        service.systemctl("reload", "rdmad")


def test_service_outlasts_the_removal_of_the_last_device(lab, service):
    before = service.show()
    for device in "rxe0", "rxe1":
        lab.a.remove_device(device)
    service.wait_for_status("Rails: 0 up")
    assert rdmactl(lab.a, "health", status=1).out == "unfit: rxe0:1 is missing; rxe1:1 is missing\n"
    assert '"rxe1"' in lab.a.read("/var/lib/rdmad/ports.json")
    assert "restarting; open connections keep" in service.journalctl()
    lab.a.add_device("rxe0", "eth0")
    lab.a.add_device("rxe1", "eth1")
    assert service.wait_for_status("Rails: 4 up")["MainPID"] == before["MainPID"]
    start_traffic(lab.a, lab.b)
    # Had the new image made sockets of its own, nothing would answer once it has stopped.
    service.systemctl("stop", "rdmad")
    rdmactl(lab.a, "devices")
