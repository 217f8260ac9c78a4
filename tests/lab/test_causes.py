"""The daemon names the cause of a failure in the library's errors, in status and in its events."""

import pytest

import harness
from support import PORT, RETRY_EXC, Shell, connect_shells, start_traffic
from support.doctor import doctor


def cause_is(cause):
    return lambda error: error and error["cause"] == cause


def test_a_filter_is_named_on_the_down_event_and_laid_out_in_the_timeline(lab, daemons, figure):
    client, _ = connect_shells(lab.a, lab.b)
    drop = lab.b.drop_rdma()
    daemons.a.events.expect("connection.stalled", since=drop.started)
    client.do("send", 8, 1)
    assert client.complete() == [RETRY_EXC]
    down = client.event("down")
    assert down["cause"] == "rdma_filtered" and "[cause: rdma_filtered]" in down["text"]
    daemons.a.events.expect("connection.down", error=cause_is("rdma_filtered"))

    proof = daemons.a.events.expect("path.cause", 8, remote_address=lab.b.ip)
    assert proof["error"]["cause"] == "rdma_filtered"
    assert "from host-a to host-b are dropped" in proof["evidence"]
    assert drop.packets() > 0
    figure(f"the automatic diagnosis reported {proof.at - drop.started:.1f} s after the fault")

    daemons.a.events.expect("connection.up", since=drop.end())
    connection = daemons.a.connection()
    assert connection["last_error"]["cause"] == "rdma_filtered"
    timeline = daemons.a.ask("show", connection["id"])["connections"][0]["timeline"]
    types = [moment["type"] for moment in timeline
             if moment["type"].startswith("connection") or f"{lab.b.ip} " in moment["message"]]
    # A path that came back by the direct handshake goes on to take up the CM again.
    assert types[8:] in ([], ["path.handshake"])
    assert types[:8] == ["path.up", "connection.up", "path.down", "connection.stalled",
                         "connection.down", "path.cause", "path.up", "connection.up"]
    assert "RETRY_EXC_ERR (12): rdma_filtered\n" in lab.a.run(["rdmactl", "status"]).out
    assert "RETRY_EXC_ERR" in lab.a.run(["rdmactl", "show", connection["id"]]).out


def test_a_failover_gets_the_cause_of_the_path_that_it_left(lab, daemons, figure):
    connect_shells(lab.a, lab.b, move=1)
    daemons.a.events.expect("path.up", device="rxe1")
    wrong = harness.now()
    lab.a.run(f"ip neighbour replace {lab.b.ip} dev eth0 lladdr 02:00:00:00:00:99")
    moved = daemons.a.events.expect("connection.up", since=wrong, device="rxe1")
    proof = daemons.a.events.expect("path.cause", 15, wrong, remote_address=lab.b.ip)
    assert proof.at > moved.at and proof["error"]["cause"] == "stale_neighbour"
    connection = daemons.a.connection()
    assert (connection["state"], connection["device"]) == ("ready", "rxe1")
    assert connection["last_error"]["cause"] == "stale_neighbour"
    figure(f"the cause came {proof.at - moved.at:.1f} s after the failover")


def drop_on_output(host, match):
    host._channel.call("nft", f"""table inet out {{ chain out {{
        type filter hook output priority 0; oifname eth0 udp dport 4791 {match} drop; }}; }}""")


def send_errors(host):
    return host.hw_counter("send_err")


def test_a_packet_that_the_host_drops_is_named(lab, daemons):
    client, server = connect_shells(lab.a, lab.b)
    before = send_errors(lab.a)
    drop_on_output(lab.a, "@th,64,8 4")  # A SEND of one packet. Heartbeats are WRITEs.
    server.do("receive", 1)
    client.do("send", 8, 1)
    if lab.kernel == "6.1":  # It repeats the packet for as long as it is dropped.
        harness.wait_until(lambda: send_errors(lab.a) > before + 100, 10, "the repeats")
        doctor(lab.a).expect("transmit_drop")
        lab.a._channel.call("nft", "delete table inet out")
        assert client.complete() == server.complete() == [0]
        assert not daemons.a.events.all("connection.down")
        return
    for daemon in daemons.a, daemons.b:
        error = daemon.events.expect("connection.down")["error"]
        assert (error["reason"], error["cause"]) == ("not_observed", "transmit_drop")
        assert error["remote"] == (daemon is daemons.b) and "drops its own" in error["message"]
    assert send_errors(lab.a) > before


@pytest.mark.long
def test_an_output_filter_is_not_taken_for_one_in_the_network(lab, daemons):
    connect_shells(lab.a, lab.b)
    before = send_errors(lab.a)
    drop_on_output(lab.a, "@th,64,8 != 0x64")  # A dropped CM message would fail the GSI QP.
    if lab.kernel == "6.1":  # Its repeats take host-a's one CPU, and no flush shows the cause.
        down = daemons.b.events.expect("path.down", remote_address=lab.a.ip)
        lab.a._channel.call("nft", "delete table inet out")
        daemons.b.events.expect("path.up", 30, down.at, remote_address=lab.a.ip)
        assert send_errors(lab.a) > before
        return
    assert daemons.a.events.expect("path.down")["error"]["cause"] == "transmit_drop"
    assert daemons.a.events.expect("path.cause", 15)["error"]["cause"] == "transmit_drop"
    finding, = doctor(lab.b, "host-a").expect("transmit_drop").faults
    assert finding["host"] == "host-a" and send_errors(lab.a) > before


def test_a_failed_connect_has_doctors_cause(lab, daemons):
    Shell(lab.b).do("listen", PORT)
    lab.a.run(f"ip neighbour replace {lab.b.ip} dev eth0 lladdr 02:00:00:00:00:99")
    client = Shell(lab.a)
    client.set(timeout_ms=7000)
    client.do("source", lab.a.ip)
    reply = client.attempt("connect", "host-b", PORT)
    assert reply["result"] < 0 and reply["message"].endswith("[cause: stale_neighbour]"), reply
    daemons.a.events.expect("connection.closed", error=cause_is("stale_neighbour"))


def test_the_peers_link_is_named_and_a_total_silence_is_not_guessed_at(lab, daemons):
    client, _ = connect_shells(lab.a, lab.b)
    drop = lab.b.drop_all()
    client.do("send", 8, 1)
    assert client.complete() == [RETRY_EXC]
    assert client.event("down")["cause"] == "unknown"
    assert daemons.a.connection()["last_error"]["cause"] == "unknown"
    assert drop.packets() > 0

    daemons.a.events.expect("connection.up", since=drop.end())
    cut = lab.b.set_link("eth0", False)
    daemons.a.events.expect("connection.down", since=cut, error=cause_is("link_down"))
    timeline = daemons.b.ask("show", daemons.b.connection()["id"])["connections"][0]["timeline"]
    assert any(moment["type"] == "rail.down" and "GID index" in moment["message"]
               for moment in timeline)


def test_loss_without_failure_gets_an_event(lab, daemons):
    client, _ = start_traffic(lab.a, lab.b, "--size", 65536)
    drop = lab.b.drop_some(3, "eth0")
    lossy = daemons.a.events.expect("path.lossy", 10, remote_address=lab.b.ip)
    assert lossy["error"]["cause"] == "packet_loss" and "rose by" in lossy["evidence"]
    assert [path["remote_address"] for path in daemons.a.ask("peers")["peers"][0]["paths"]
            if path["lossy"]] == [lab.b.ip]
    assert drop.packets() > 0
    daemons.a.events.expect("path.clean", 8, drop.end(), remote_address=lab.b.ip)
    client.assert_undisturbed()


def test_a_slow_receiver_is_not_taken_for_loss(lab, daemons):
    def sequence_errors():
        return lab.b.hw_counter("out_of_seq_request")

    client, _ = connect_shells(lab.a, lab.b, rnr_timer=22)  # 20 ms
    before, started = sequence_errors(), harness.now()
    client.do("send", 8, 2)
    verdict = doctor(lab.a, "host-b").expect()
    assert "receiver_not_ready" in [finding["cause"] for finding in verdict["findings"]]
    doctor(lab.b).expect()
    harness.wait_until(lambda: harness.now() - started > 4, 5, "the daemons to look three times")
    assert sequence_errors() - before > 40
    assert not daemons.a.events.all("path.lossy") + daemons.b.events.all("path.lossy")
