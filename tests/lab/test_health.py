"""rdmactl health on real ports. tests/service/test_health.c has the rest of its rules."""

import signal

import pytest

from harness import wait_until
from support import Daemon, layouts, rdmactl, start_traffic
from support.metrics import Metrics

FIT = "fit: 2 RDMA ports are up"
# A scheduler with one node, whose reason is kept in a file.
MOCK_SLURM = {
    "sinfo": "cat /tmp/reason /tmp/reason",
    "scontrol": 'echo "$*" >> /tmp/calls; why=${4#Reason=}; echo "${why:-none}" > /tmp/reason',
}


def expect_verdict(host, line):
    def given():
        result = host.run(["rdmactl", "health"], "app", check=False)
        assert result.status == (0 if result.out.startswith("fit") else 1), result
        assert result.out.count("\n") == 1 and not result.err, result
        return result.out == f"{line}\n" and result

    return wait_until(given, 10, f"the verdict {line!r}")


def configure(host, text):
    host.write("/etc/rdmad/rdmad.conf", text)
    rdmactl(host, "reload", user="root")


def test_only_the_node_whose_port_is_down_or_flaps_is_unfit(lab, daemons, figure):
    start_traffic(lab.a, lab.b, "--size", 256)
    figure(f"rdmactl health took {expect_verdict(lab.a, FIT).seconds:.2f} s beside traffic")
    for _ in range(3):
        since = lab.b.set_link("eth0", False)
        expect_verdict(lab.b, "unfit: rxe0:1 is down")
        daemons.a.events.expect("path.down", device="rxe0", since=since)
        assert rdmactl(lab.a, "health").out == f"{FIT}\n"
        daemons.a.events.expect("path.up", device="rxe0", since=lab.b.set_link("eth0", True))
    flapping = "unfit: rxe0:1 is flapping: it went down 3 times in the last 10min"
    expect_verdict(lab.b, flapping)
    assert Metrics(rdmactl(lab.b, "metrics").out).total("rdmad_node_fit") == 0

    daemons.b.process.signal(signal.SIGTERM)
    assert daemons.b.process.wait() == 0
    expect_verdict(lab.b, "unfit: rdmad is not running")
    daemons.b.start()
    assert daemons.b.ask("health")["problems"] == [
        {"problem": "flapping", "device": "rxe0", "port": 1, "message": flapping[7:]}]
    configure(lab.b, "[health]\nflap_window = 1s\n")
    expect_verdict(lab.b, FIT)


def test_slow_and_missing_ports_are_unfit_until_a_reset(lab, figure):
    with layouts.speed(lab, "eth1", 100000):
        daemon = Daemon(lab.a)
    with layouts.speed(lab, "eth1", 25000):
        expect_verdict(lab.a, "unfit: rxe1:1 runs at 25 Gb/s, but it has run at 100 Gb/s")
        configure(lab.a, "[health]\nports = rxe0, rxe1@25G, rxe2\n")
        expect_verdict(lab.a, "unfit: rxe2 is missing, but the configuration expects it")
    configure(lab.a, "")

    daemon.kill()
    lab.a.remove_device("rxe1")
    lab.a.run("rdma dev set rxe0 name first")
    daemon.start()
    expect_verdict(lab.a, "unfit: rxe1:1 is missing")
    assert "only root and the admin group" in rdmactl(lab.a, "health", "--reset", status=1).err
    assert rdmactl(lab.a, "health", "--reset", user="root").out == "fit: 1 RDMA port is up\n"
    lab.a.run("ip address flush dev eth0 scope global")
    expect_verdict(lab.a, "unfit: first:1 has no usable IP address")

    daemon.process.signal(signal.SIGSTOP)
    result = expect_verdict(lab.a, "unfit: rdmad did not answer within 700 ms")
    figure(f"with a stopped daemon it took {result.seconds:.2f} s")


@pytest.mark.long
def test_a_link_down_between_two_scans_counts(lab):
    daemon = Daemon(lab.a)
    daemon.process.signal(signal.SIGSTOP)
    lab.a.set_link("eth1", False)
    lab.a.set_link("eth1", True)
    wait_until(lambda: "ACTIVE" in lab.a.read("/sys/class/infiniband/rxe1/ports/1/state"), 10,
               "the port")
    daemon.process.signal(signal.SIGCONT)
    expect_verdict(lab.a, FIT)
    assert [port["link_downs"] for port in daemon.ask("health")["ports"]] == [0, 1]


@pytest.mark.long
def test_a_bond_over_two_devices_is_fit_after_a_failover(lab):
    lab.a.run("""set -e; ip link add bond0 up type bond mode active-backup
        for n in 0 1; do
            ip link add member$n type veth peer far$n; ip link set far$n up
            ip link set member$n master bond0; rdma link add bonded$n type rxe netdev member$n
        done
        ip address add 10.9.0.1/24 dev bond0""")
    Daemon(lab.a)
    expect_verdict(lab.a, "fit: 3 RDMA ports are up")
    lab.a.run("ip link set bond0 type bond active_slave member1")
    wait_until(lambda: lab.a.gid_index("bonded0", "10.9.0.1") is None, 10, "the GID to move")
    expect_verdict(lab.a, "fit: 4 RDMA ports are up")
    lab.a.run("ip address flush dev bond0 scope global")
    expect_verdict(lab.a, "unfit: bonded0:1 has no usable IP address; "
                          "bonded1:1 has no usable IP address")


@pytest.mark.long
def test_slurm_script_drains_and_resumes_only_for_its_own_reason(lab):
    def check():
        lab.a.write("/tmp/calls", "")
        lab.a.run(["env", "PATH=/tmp", "SLURMD_NODENAME=gpu1",
                   "/usr/local/share/rdmad/slurm-health.sh"])
        return lab.a.read("/tmp/calls")

    for name, script in MOCK_SLURM.items():
        lab.a.write(f"/tmp/{name}", f"#!/bin/sh\n{script}\n")
        lab.a.run(["chmod", "+x", f"/tmp/{name}"])
    lab.a.write("/tmp/reason", "none\n")
    Daemon(lab.a)
    assert check() == ""
    lab.a.set_link("eth1", False)
    assert check() == "update NodeName=gpu1 State=DRAIN Reason=rdmad: unfit: rxe1:1 is down\n"
    assert check() == ""
    lab.a.set_link("eth1", True)
    expect_verdict(lab.a, FIT)
    assert check() == "update NodeName=gpu1 State=RESUME\n"
    lab.a.write("/tmp/reason", "bad GPU\n")
    assert check() == ""
