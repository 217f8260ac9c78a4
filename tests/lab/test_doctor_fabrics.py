"""Doctor with a lossless traffic class, on each layout of rails, and on crowded hosts."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Daemon, layouts, start_daemons, start_traffic
from support.doctor import ARP, doctor
from support.miswiring import on_both

ROCE = "udp dport 4791"
CONFIGFS = "/sys/kernel/config"


@pytest.fixture
def default_class(lab):
    """Sets default_roce_tos, and removes the directory through which it was set."""
    def write(host, value, devices=("rxe0", "rxe1")):
        host.run(f"set -e; grep -q configfs /proc/mounts || mount -t configfs none {CONFIGFS}\n"
                 f"cd {CONFIGFS}/rdma_cm; for device in {' '.join(devices)}; do mkdir -p $device\n"
                 f"echo {value} > $device/ports/1/default_roce_tos; rmdir $device; done")

    yield write
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: write(host, 0), lab.hosts))


@pytest.fixture
def fast_first_cable(lab):
    with layouts.speed(lab, "eth0", 100000), layouts.speed(lab, "eth2", 25000):
        yield


def count_outside_class(lab, dscp):
    return [host.count(f"{family} dscp != {dscp} {ROCE}")
            for host in lab.hosts for family in ("ip", "ip6")]


def classes_of(output):
    return {probe[via]["traffic_class"] for probe in output["probes"] for via in ("direct", "cm")}


def test_every_packet_has_the_default_class_and_a_port_without_it_is_reported(
        lab, daemons, default_class):
    default_class(lab.a, 106)
    default_class(lab.b, 106, ["rxe0"])
    output = doctor(lab.a, "host-b").expect("traffic_class_mismatch")
    assert [{port["device"]: port["traffic_class"] for port in host["ports"]}
            for host in output["hosts"]] == [{"rxe0": 106, "rxe1": 106}, {"rxe0": 106, "rxe1": 0}]
    assert [host.listdir(f"{CONFIGFS}/rdma_cm") for host in lab.hosts] == [[], []]
    output.apply_fixes(lab)

    outside = count_outside_class(lab, 26)
    inside = [lab.b.count(f"{family} dscp 26 {ROCE}") for family in ("ip", "ip6")]
    output = doctor(lab.a, "host-b").expect()
    assert [count.packets() for count in outside] == [0] * 4
    assert all(count.packets() for count in inside)
    assert classes_of(output) == {106}
    assert output["settings"][0]["nccl"].endswith(" NCCL_IB_TC=106 NCCL_CROSS_NIC=0")


def test_a_configured_class_that_the_fabric_drops_and_dropped_empty_writes(lab):
    lab.a.write("/tmp/class.conf", "[connections]\ntraffic_class = 162\n")
    Daemon(lab.a, "--config", "/tmp/class.conf")
    Daemon(lab.b)
    drops = [lab.b._fault(f"ip dscp 40 {ROCE}", "eth0"),
             lab.b._fault(f"{ROCE} udp length 40 @th,64,8 0x0a", "eth1")]
    output = doctor(lab.a, "host-b").expect("rdma_filtered", "rdma_filtered")
    assert all(drop.packets() for drop in drops)
    assert classes_of(output) == {162}
    error, warning = output.faults
    assert "traffic class 162 (DSCP 40) are dropped between rxe0/1" in error["evidence"]
    assert warning["severity"] == "warning"
    assert "a WRITE of no bytes from rxe1/1 (eth1) on host-a" in warning["evidence"]
    probe = output.probe(lab.a.ip2, lab.b.ip2)
    assert probe["result"] == "suspect" and probe["transfer"]["bytes_per_s"] > 0
    assert output.probe(lab.b.ip2, lab.a.ip2)["result"] == "ok"


@pytest.mark.long
def test_a_configured_class_of_0_replaces_the_default(lab, default_class):
    for host in lab.hosts:
        default_class(host, 106)
    lab.a.write("/tmp/class.conf", "[connections]\ntraffic_class = 0\n")
    Daemon(lab.a, "--config", "/tmp/class.conf")
    Daemon(lab.b)
    outside = count_outside_class(lab, 0)
    assert classes_of(doctor(lab.a, "host-b").expect()) == {0}
    assert [count.packets() for count in outside] == [0] * 4


@pytest.mark.long
def test_automatic_diagnosis_names_a_dropped_class(lab, default_class):
    for host in lab.hosts:
        default_class(host, 106)
    daemons = start_daemons(lab)
    start_traffic(lab.a, lab.b)
    drop = lab.b._fault(f"ip dscp 26 {ROCE}", "eth0")
    event = daemons.a.events.expect("path.cause", 30, drop.started)
    assert "traffic class 106 (DSCP 26) are dropped" in json.dumps(event) and drop.packets() > 0


EACH_RAIL = "for R in 0 1; do ip address flush dev eth$R scope global\n{}\ndone"
# The peer's address is on the link, and stands in for the gateway.
SLASH_31 = "ip address add 10.$R.$N.1/31 dev eth$R\n"
VIA = "via 10.$R.$P.1 dev eth$R onlink"
LAYOUTS = {
    "one_subnet": "ip address add 10.0.$N.1$R/16 dev eth$R",
    "routed": f"{SLASH_31}ip route add 10.$R.0.0/16 {VIA}",
    "routes_by_metric": f"{SLASH_31}ip route add 10.0.0.0/8 via 10.$R.$N.0 dev eth$R metric 1$R\n"
                        "ip neighbour add 10.$R.$N.0 dev eth$R lladdr $(cat /tmp/peer$R)",
    "vlans": "ip link add vlan$R link eth$R up type vlan id 1$R\n"
             "ip address add 10.$R.0.$N/24 dev vlan$R",
    "bonds": "rdma link del rxe$R; ip link add rail$R type bond mode active-backup\n"
             "ip link set eth$R down; ip link set eth$R master rail$R; ip link set rail$R up\n"
             "ip address add 10.$R.0.$N/24 dev rail$R; rdma link add rxe$R type rxe netdev rail$R",
}


@pytest.mark.parametrize("layout", [
    name if name == "one_subnet" else pytest.param(name, marks=pytest.mark.long)
    for name in LAYOUTS])
def test_a_rail_only_fabric_is_healthy_until_a_rail_dies(lab, sysctl, figure, layout):
    sysctl(ARP)
    for host, peer in (lab.a, lab.b), (lab.b, lab.a):
        for rail in 0, 1:
            host.write(f"/tmp/peer{rail}", peer.read(f"/sys/class/net/eth{rail}/address"))
    on_both(lab, EACH_RAIL.format(LAYOUTS[layout]))
    start_daemons(lab)
    output = doctor(lab.a, "host-b").expect()
    assert output["rail_only"]
    assert [[end["device"] for end in path["ends"]] for path in output["paths"]
            ] == [["rxe0", "rxe0"], ["rxe1", "rxe1"]]
    for settings in output["settings"]:
        assert settings["nccl"].startswith("NCCL_IB_HCA==rxe0:1,rxe1:1 ")
        assert settings["nccl"].endswith(" NCCL_CROSS_NIC=0")
    assert {(probe["cross_rail"], probe["result"]) for probe in output["probes"]
            } <= {(False, "ok"), (True, "separate")}
    figure(f"{output.seconds:.1f} s")

    interface = {"vlans": "vlan1", "bonds": "rail1"}.get(layout, "eth1")
    drop = lab.b.drop_rdma(interface)
    finding, = doctor(lab.a, "host-b").expect("rdma_filtered").faults
    assert "rxe1/1" in finding["evidence"] and drop.packets() > 0


@pytest.mark.long
def test_a_cm_reject_for_want_of_a_route_is_named(lab):
    on_both(lab, "ip address flush dev eth1 scope global; ip address add 172.2$N.0.1/24 dev eth1")
    start_daemons(lab)
    for finding in doctor(lab.a, "host-b").expect(*["wrong_device"] * 2).faults:
        assert finding["evidence"].startswith(f"rxe1/1 (eth1) on {finding['host']} rejects CM")


@pytest.mark.long
def test_rails_in_vrfs_can_share_a_subnet(lab):
    """Only the saved reports are compared, because Soft-RoCE receives nothing in a VRF."""
    on_both(lab, EACH_RAIL.format(
        "ip link add vrf$R up type vrf table 10$R; ip link set eth$R master vrf$R\n"
        "ip address add 10.0.$N.1$R/16 dev eth$R; rdma link del rxe$R\n"
        "rdma link add rxe$R type rxe netdev eth$R"))
    for host in lab.hosts:
        lab.a.write(f"/tmp/{host}.json", host.run("rdmactl doctor --save -").out)
    output = doctor(lab.a, "--compare", "/tmp/host-a.json", "/tmp/host-b.json").expect()
    assert "unknown" not in [finding["cause"] for finding in output["findings"]]
    assert [[(end["address"], end["traffic_class"]) for end in path["ends"]]
            for path in output["paths"]] == [[(f"10.0.1.1{rail}", 0), (f"10.0.2.1{rail}", 0)]
                                             for rail in (0, 1)]


@pytest.mark.long
def test_a_vlan_gives_the_class_its_priority(lab, default_class):
    # Class 106 has the socket priority 2, which this map sends as 3.
    on_both(lab, "ip link add vlan0 link eth0 up type vlan id 10 egress-qos-map 2:3\n"
                 "ip address flush dev eth0 scope global; ip address add 10.0.0.$N/24 dev vlan0")
    for host in lab.hosts:
        default_class(host, 106)
    start_daemons(lab)
    outside, inside = (lab.b.count(f"ip dscp {test} 26 {ROCE}", "vlan0") for test in ("!=", "=="))
    output = doctor(lab.a, "host-b").expect()
    assert outside.packets() == 0 and inside.packets() > 0
    end, = (path["ends"][0] for path in output["paths"] if path["ends"][0]["interface"] == "vlan0")
    assert " --tclass=106 -S 3 " in end["perftest"]


@pytest.mark.long
@pytest.mark.parametrize("joined", [False, True], ids=["rail_only", "joined"])
def test_eight_rails_and_a_front_end(lab, sysctl, fast_first_cable, figure, joined):
    """The rails share one cable: as macvlans they reach each other, and as tunnels they do not."""
    sysctl(ARP)
    kind = ("link eth0 type macvlan" if joined
            else "type vxlan id 1$R dev eth0 remote 192.0.2.$P dstport 4789")
    on_both(lab, f"""
        rdma link del rxe0; rdma link del rxe1; rdma link add front type rxe netdev eth2
        ip route add default via 203.0.113.254
        for R in 0 1 2 3 4 5 6 7; do
            ip link add rail$R up {kind}
            ip address add 10.0.$N.1$R/16 dev rail$R; rdma link add rxe$R type rxe netdev rail$R
        done""")
    start_daemons(lab)
    output = doctor(lab.a, "host-b").expect()
    assert output["rail_only"] == (not joined)
    devices = ",".join(f"rxe{rail}:1" for rail in range(8))
    assert output["settings"][0]["nccl"] == (
        f"NCCL_IB_HCA=={devices} NCCL_IB_GID_INDEX=1" + ("" if joined else " NCCL_CROSS_NIC=0"))
    assert sum(probe["transfer"] is not None for probe in output["probes"]) == 18
    drop = lab.b.drop_rdma("rail5")
    dead = doctor(lab.a, "host-b").expect("rdma_filtered")
    assert "rxe5/1" in dead.faults[0]["evidence"] and drop.packets() > 0
    figure(f"{output.seconds:.1f} s, and {dead.seconds:.1f} s with a dead rail")


@pytest.mark.long
def test_swapped_cables_are_named_until_a_map_has_them(lab, sysctl):
    sysctl(ARP)
    on_both(lab, EACH_RAIL.format(LAYOUTS["one_subnet"]))
    lab.b.run("rdma link del rxe0 && rdma link del rxe1 && rdma link add rxe0 type rxe netdev eth1 "
              "&& rdma link add rxe1 type rxe netdev eth0")
    daemons = start_daemons(lab)
    output = doctor(lab.a, "host-b").expect("wrong_device")
    assert "but does reach rxe1/1 (eth0) on host-b" in output.faults[0]["evidence"]

    daemons.a.kill()
    lab.a.write("/tmp/map.conf", "[devices]\npair = rxe0=rxe1 rxe1=rxe0\n")
    Daemon(lab.a, "--config", "/tmp/map.conf")
    assert [[end["device"] for end in path["ends"]]
            for path in doctor(lab.a, "host-b").expect()["paths"]
            ] == [["rxe0", "rxe1"], ["rxe1", "rxe0"]]


def test_a_full_neighbour_table(lab, sysctl):
    limits = "net/ipv4/neigh/default/gc_thresh"
    sysctl({f"{limits}1": 128, f"{limits}2": 200, f"{limits}3": 200}, [lab.a])

    def add_neighbours(subnet, state):
        lab.a.run("ip -batch -", input="".join(
            f"neighbour add {subnet}.{number} dev eth0 lladdr 02:00:00:00:01:01 nud {state}\n"
            for number in range(10, 200)))

    add_neighbours("10.9.9", "permanent")
    doctor(lab.a).expect()
    add_neighbours("192.0.2", "reachable")
    doctor(lab.a).expect("neighbour_table_full").apply_fixes(lab)
    assert "neighbour_table_full" not in [each["cause"] for each in doctor(lab.a)["findings"]]


@pytest.mark.long
def test_thousands_of_addresses_do_not_hide_the_rails(lab, figure):
    """The rail's interface is made last, so the kernel lists it and its address after the rest."""
    lab.b.run("ip -batch -", timeout=120, input="".join([
        *(f"link add idle{number} type dummy\n" for number in range(520)),
        "link set idle0 up\n",
        *(f"address add 10.96.{number // 250}.{number % 250}/32 dev idle0\n"
          for number in range(5000)),
        *(f"route add 10.1.{number // 250}.{number % 250} dev idle0\n" for number in range(2100))]))
    try:
        on_both(lab, "ip link add vlan0 link eth0 up type vlan id 10\n"
                     "ip address add 10.200.0.$N/24 dev vlan0")
        Daemon(lab.b)
        output = doctor(lab.a, "host-b", user=None).expect()
        assert output.probe("10.200.0.1", "10.200.0.2")["result"] == "ok"
        assert any("more than 512 interfaces" in each["evidence"] for each in output["findings"])
        report = json.loads(lab.b.run("rdmactl doctor --save -").out)
        assert "10.200.0.0" in [route["to"] for route in report["routes"]]
        figure(f"{output.seconds:.1f} s")
    finally:
        lab.b.run("ip -batch -", timeout=120, input="".join(
            f"link set idle{number} group 7\n" for number in range(520)) + "link del group 7\n")


@pytest.mark.long
def test_wrong_entries_are_found_among_thousands_of_neighbours(lab, daemons):
    """The kernel lists IPv6's entries after IPv4's, and so after the 4,096 that a report holds."""
    entry = "neighbour replace {} dev {} lladdr 02:00:00:00:00:99\n".format
    crowd = "".join(entry(f"10.9.{number // 250}.{number % 250}", "eth0")
                    for number in range(5000))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host, wrong: host.run("ip -batch -", input=crowd + wrong, timeout=120),
                      lab.hosts, [entry(lab.b.ip, "eth0") + entry("2001:db8:1::2", "eth1"),
                                  entry(lab.a.ip2, "eth1") + entry(lab.a.ip6, "eth0")]))
    try:
        doctor(lab.a, "host-b").expect(*["stale_neighbour"] * 4)
    finally:
        on_both(lab, "for R in 0 1; do ip neighbour flush dev eth$R nud all; done")
