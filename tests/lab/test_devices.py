"""Devices and interfaces that are renamed, and hosts with more addresses than rails."""

from harness import wait_until
from support import PORT, Daemon, Records, Shell, Traffic, rdmactl, start_server, start_traffic
from support.doctor import doctor

PLAIN = 24
RAILS_MAX = 64


def rename(host, *pairs):
    host.run(" && ".join(f"rdma dev set {old} name {new}" for old, new in pairs))


def swap(host, first, second):
    rename(host, (first, "spare"), (second, first), ("spare", second))


def ports(daemon):
    return {port["name"]: port for port in daemon.ask("devices")["devices"]}


def rails(daemon):
    return {rail["address"]: name for name, port in ports(daemon).items() for rail in port["rails"]}


def wait_until_shown(daemon, id, **members):
    """The connection is ready on a working path, and has these members."""
    wanted = {"state": "ready", "path_state": "up", **members}
    wait_until(lambda: any(wanted.items() <= shown.items() for shown in daemon.connections()
                           if shown["id"] == id), 10, f"{daemon.host} to show {wanted}")


def pinned_shell(host, device):
    shell = Shell(host)
    shell.do("device", device)
    return shell


def test_renamed_device_keeps_its_connections_and_takes_new_ones(lab, daemons):
    client, server = pinned_shell(lab.a, "rxe0"), pinned_shell(lab.b, "rxe0")
    server.do("listen", PORT)
    first = client.connect(server)
    id = daemons.a.connection()["id"]
    exact = ports(daemons.a)["rxe0"]["exact_psn"]

    rename(lab.a, ("rxe0", "roce0"))
    swap(lab.b, "rxe0", "rxe1")
    start_server(lab.b, port=PORT + 1)
    newcomer = Traffic(lab.a, lab.b.ip, PORT + 1)
    wait_until_shown(daemons.a, id, device="roce0", peer_device="rxe1", generation=1)
    wait_until_shown(daemons.b, id, device="rxe1", peer_device="roce0", generation=1)
    assert ports(daemons.a)["roce0"]["exact_psn"] == exact
    assert 'rdmad_driver_retries_total{device="roce0"' in rdmactl(lab.a, "metrics").out
    assert doctor(lab.a, lab.b.ip).expect().probe(lab.a.ip, lab.b.ip)
    for daemon in daemons:
        assert not daemon.events.all("rail.down") + daemon.events.all("path.down")

    for daemon in daemons:
        daemon.kill()
    swap(lab.a, "roce0", "rxe1")
    for daemon in daemons:
        daemon.start(wait=False)
    for daemon in daemons:
        daemon.wait_until_ready()
    wait_until_shown(daemons.a, id, device="rxe1", peer_device="rxe1", generation=1)
    client.pass_message(server)
    newcomer.assert_undisturbed()

    lab.a.run(["rdmactl", "reconnect", id])
    wait_until_shown(daemons.a, id, device="rxe1", local_address=lab.a.ip, generation=2)
    for shell, old in zip((client, server), first):
        lease = shell.acquire()
        # The shell registers its memory once in each PD, so the same key means the same PD.
        assert (lease["generation"], lease["rkey"], lease["device"]) == (2, old["rkey"], "rxe0")
    client.pass_message(server)


def test_plain_connection_and_drain_follow_a_rename(lab):
    lab.a.write("/tmp/own.conf", "[devices]\nexclude = storage*\n")
    daemon = Daemon(lab.a, "--config", "/tmp/own.conf")
    assert daemon.ask("drain", "rxe1")["drained"]
    rename(lab.a, ("rxe0", "roce0"), ("rxe1", "rxe0"))
    shell = pinned_shell(lab.a, "roce0")
    shell.do("set", PLAIN, 1)
    Records(lab.b.spawn(["lab-cm-peer", "accept", lab.b.ip, PORT, "hi"])).expect("listening")
    shell.do("connect", lab.b.ip, PORT)
    assert {name: port["drained"] for name, port in ports(daemon).items()} == {
        "roce0": False, "rxe0": True}

    rename(lab.a, ("roce0", "storage0"))
    daemon.process.expect("roce0 was renamed to storage0", errors=True)
    assert ports(daemon)["storage0"]["excluded"]
    shown = daemon.connection()
    assert (shown["state"], shown["device"], shown["generation"]) == ("ready", "storage0", 1)
    lab.a.run(["rdmactl", "reload"])  # The port was left out before, so this is no refusal.
    shell.do("abort")
    wait_until(lambda: lab.a.ip not in rails(daemon), 5, "the excluded device to lose its rail")

    daemon.kill()
    rename(lab.a, ("rxe0", "roce1"), ("storage0", "rxe0"))
    daemon.start()
    assert {name: port["drained"] for name, port in ports(daemon).items()} == {
        "rxe0": False, "roce1": True}


def test_many_addresses_on_one_port_leave_a_connection_on_another_alone(lab, daemons):
    start_server(lab.b)
    client = Traffic(lab.a, lab.b.ip2, PORT)
    id = daemons.a.connection()["id"]
    lab.a.run(["ip", "-b", "-"],
              input="".join(f"address add 10.9.0.{n}/24 dev eth0\n" for n in range(1, 71)))
    daemons.a.process.expect(f"more than {RAILS_MAX} RDMA addresses", errors=True)
    client.assert_undisturbed()
    found = rails(daemons.a)
    assert len(found) == RAILS_MAX and {lab.a.ip, lab.a.ip2, lab.a.ip6} <= set(found)
    assert not daemons.a.events.all("rail.down")
    assert sum("leaving out" in line.text and "on rxe0" in line.text
               for line in daemons.a.process.errors) == 1

    daemons.a.kill()
    lab.a.run(["rm", "/run/rdmad/ledger"])
    daemons.a.start()
    wait_until_shown(daemons.a, id, generation=1)
    client.assert_undisturbed()


def test_renamed_interface_keeps_its_rails(lab, daemons):
    """Before Linux 6.2 an interface must be down to be renamed."""
    client, _ = start_traffic(lab.a, lab.b)
    lab.a.set_link("eth1", False)
    try:
        lab.a.run("ip link set eth1 name fabric1 up")
        wait_until(lambda: {(rail["interface"], rail["up"]) for rail in
                            ports(daemons.a)["rxe1"]["rails"]} == {("fabric1", True)},
                   5, "the rails to be up under the new name")
        Traffic(lab.a, lab.b.ip2, PORT)
        client.assert_undisturbed()
    finally:
        lab.a.run("ip link set fabric1 down && ip link set fabric1 name eth1")
