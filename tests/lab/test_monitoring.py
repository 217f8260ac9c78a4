"""Metrics, Prometheus, the schema, the live view, and foreign text in all of them."""

import json
import re
from itertools import accumulate, pairwise, permutations, product
from urllib.parse import quote

import pytest

from harness import now, wait_until
from support import Daemon, rdmactl, schema, start_server, start_traffic
from support.building import TOP
from support.hostile import SHOWN, assert_plain, start_hostile
from support.metrics import Metrics, promtool

RULES = TOP / "etc/rdmad.rules.yml"
PROMETHEUS = """
global: {scrape_interval: 500ms, evaluation_interval: 500ms}
rule_files: [/tmp/rules.yml]
scrape_configs: [{job_name: rdmad, static_configs: [{targets: ["127.0.0.1:9918"]}]}]
"""


def fetch(host, url):
    result = host.run(["busybox", "wget", "-qO-", url], check=False)
    return result.out if result.status == 0 else None


def listen(host, value, status=0):
    host.write("/etc/rdmad/rdmad.conf", f"[metrics]\nlisten = {value}\n")
    return rdmactl(host, "reload", user="root", status=status)


def test_promtool_accepts_the_rules_and_each_alert_can_fire():
    promtool("check", "rules", RULES)
    promtool("test", "rules", TOP / "tests/service/rules_test.yml")
    tested = re.findall(r'alertname="(\w+)"', (TOP / "tests/service/rules_test.yml").read_text())
    assert {*tested, "RdmadManyPathsDown"} == set(re.findall(r"alert: (\w+)", RULES.read_text()))


def never(a, b, rail, step):
    return False


def of_h3(alert):
    return [f'{alert}", peer="h3', f'{alert}", instance="h3']


@pytest.mark.parametrize("down, reduced, alerts", [
    (lambda a, b, rail, step: b == 3 and step > 4, never, ['ManyPathsDown", peer="h3']),
    (lambda a, b, rail, step: 3 in (a, b) and rail < 2 and step > 4, never, of_h3("ManyPathsDown")),
    (lambda a, b, rail, step: (a, b, rail) == (1, 2, 0) and step > 4, never,
     ['PathDown", instance="h1", peer="h2']),
    (lambda a, b, rail, step: any(host // 3 == step // 2 - 1 for host in (a, b)), never, []),
    (lambda a, b, rail, step: 3 in (a, b) and not rail and step in (2, 4, 6, 8), never,
     of_h3("PathFlapping")),
    (never, lambda a, b, rail, step: 3 in (a, b) and not rail, of_h3("MtuReduced")),
], ids=["a dead host", "a dead adapter", "one path", "a rolling restart",
        "a flapping port", "a small MTU"])
def test_hosts_that_all_watch_each_other_give_few_alerts(tmp_path, down, reduced, alerts):
    """Twelve hosts with four rails are scraped every 30 s. They restart three at a time."""
    series, steps = [], range(23)
    for (a, b), rail in product(permutations(range(12), 2), range(4)):
        labels = f'{{role="dialler", instance="h{a}", peer="h{b}", device="{rail}"}}'
        up = [int(not down(a, b, rail, step)) for step in steps]
        outages = accumulate((before > after for before, after in pairwise(up)), initial=0)
        mtus = [1024 if reduced(a, b, rail, step) else 4096 for step in steps]
        series += [{"series": f"rdmad_path_{name}{labels}", "values": " ".join(map(str, values))}
                   for name, values in [("up", up), ("outages_total", outages), ("mtu_bytes", mtus),
                                        ("full_mtu_bytes", [4096 for _ in steps])]]
    ever_fired = ("count by (alertname, instance, peer) "
                  '(last_over_time(ALERTS{alertstate="firing"}[1h]))')
    wanted = [{"labels": f'{{alertname="Rdmad{alert}"}}', "value": 1} for alert in alerts]
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(RULES)], "evaluation_interval": "30s",
        "tests": [{"interval": "30s", "input_series": series, "promql_expr_test": [
            {"expr": ever_fired, "eval_time": "11m", "exp_samples": wanted}]}]}))
    promtool("test", "rules", tmp_path / "test.yml")


def test_prometheus_scrapes_a_fault_and_its_recovery(lab, daemons, figure):
    def query(expression):
        reply = fetch(lab.a, f"http://127.0.0.1:9090/api/v1/query?query={quote(expression)}")
        return reply and json.loads(reply)["data"]["result"]

    listen(lab.a, 9918)
    lab.a.write("/tmp/rules.yml", RULES.read_bytes())
    lab.a.write("/tmp/prometheus.yml", PROMETHEUS)
    server = lab.a.spawn(["prometheus", "--config.file=/tmp/prometheus.yml",
                          "--storage.tsdb.path=/tmp/data", "--web.listen-address=127.0.0.1:9090"])
    server.expect("Server is ready", timeout=90, errors=True)
    client, _ = start_traffic(lab.a, lab.b)
    wait_until(lambda: query('rdmad_connections{state="ready"} == 1'), 30, "the first scrape")

    fault = lab.b.drop_rdma()
    down = client.expect("down", since=fault.started)
    for alert in "RdmadPathDown", "RdmadConnectionsNotHealing":
        wait_until(lambda: query(f'ALERTS{{alertname="{alert}"}}'), 20, f"{alert} to be pending")
    assert fault.packets() > 0
    healed = client.heals(fault.end(), timeout=10)
    wait_until(lambda: query('rdmad_recoveries_total{reason="completion"} == 1'), 20, "a recovery")

    metrics = Metrics(rdmactl(lab.a, "metrics").out)
    assert metrics.total("rdmad_recovery_duration_seconds_count") == 1
    outage = metrics.total("rdmad_recovery_duration_seconds_sum")
    assert outage == pytest.approx(healed.at - down.at, abs=1)
    for name, labels, value in metrics.samples:
        if name.endswith("_bucket"):
            assert value == (outage <= float(labels["le"]))
    assert metrics.total("rdmad_driver_retries_total", device="rxe0", kind="timeout") > 0
    assert metrics.total("rdmad_path_up", remote_address=lab.b.ip) == 1
    assert 0 < metrics.total("rdmad_path_round_trip_seconds", remote_address=lab.b.ip) < 1
    assert {family["name"] for family in daemons.a.ask("metrics")["metrics"]} == metrics.families

    # The families of the standing watch have no series here.
    names = {name for name, _, _ in metrics.samples} | metrics.families
    assert set(re.findall(r"\brdmad_\w+", RULES.read_text())) <= names
    manual = (TOP / "docs/operations.md").read_text()
    assert set(re.findall(r"`(rdmad_\w+)`", manual)) == metrics.families
    figure(f"{len(metrics.samples)} series with one peer")


def test_listener_is_off_then_on_loopback_then_where_it_is_told(lab):
    daemon = Daemon(lab.a)
    local, outside = "http://127.0.0.1:9918/metrics", f"http://{lab.a.mgmt}:9918/metrics"
    assert not fetch(lab.a, local)
    listen(lab.a, 9918)
    assert Metrics(fetch(lab.a, local)).total("rdmad_config_last_reload_successful") == 1
    assert not fetch(lab.b, outside)

    assert "Cannot assign requested address" in listen(lab.a, f"{lab.b.mgmt}:9918", 1).err
    wait_until(lambda: "rdmad_config_last_reload_successful 0" in fetch(lab.a, local), 5,
               "the old listener to report the refusal")
    listen(lab.a, "0.0.0.0:9918")
    assert fetch(lab.b, outside)

    lab.b.python(f"""if True:
        import contextlib, socket
        caller = socket.create_connection(("{lab.a.mgmt}", 9918), timeout=5)
        with contextlib.suppress(ConnectionError):  # A line with no end is cut off at once.
            caller.sendall(b"GET / HTTP/1.1\\nTransfer-Encoding: chunked\\n\\n" + bytes(40000))
            while caller.recv(4096):
                pass""")

    files = len(lab.a.listdir(f"/proc/{daemon.process.pid}/fd"))
    idlers = lab.b.spawn(["python3", "-ISuc", f"""if True:
        import socket, sys
        callers = [socket.create_connection(("{lab.a.mgmt}", 9918)) for _ in range(100)]
        print("first closed:", callers[0].recv(1) == b"")
        sys.stdin.read()"""])
    idlers.expect("first closed: True")
    assert fetch(lab.b, outside)
    assert len(lab.a.listdir(f"/proc/{daemon.process.pid}/fd")) <= files + 16


def test_watch_follows_a_fault_and_outlasts_the_daemon(lab, daemons):
    start_traffic(lab.a, lab.b)
    watch = lab.a.spawn(["script", "-qfc", "rdmactl status --watch", "/dev/null"], user="app")
    watch.expect(r"\x1b\[H\x1b\[Jrdmad ")
    watch.expect("ready")
    fault = lab.b.drop_rdma()
    watch.expect("recovering", since=fault.started)
    assert fault.packets() > 0
    fault.end()
    daemons.a.kill()
    watch.expect("rdmad is not running")
    daemons.a.start()
    watch.expect("ready.*RETRY_EXC", since=now())


@pytest.fixture
def hostile_host_name(lab):
    lab.b.write("/proc/sys/kernel/hostname", 'b"},x\\\x1b[2J')
    yield
    lab.b.write("/proc/sys/kernel/hostname", lab.b.name)


def test_foreign_text_stays_text(lab, hostile_host_name):
    daemon, peer = Daemon(lab.a), Daemon(lab.b)
    start_server(lab.b)
    hostile = start_hostile(lab.a, lab.b)
    assert "\x1b" in lab.a.read(f"/proc/{hostile.pid}/comm")

    shown = daemon.connection()
    assert (shown["process"], shown["peer_name"]) == (SHOWN, 'b"},x\\?[2J')
    daemon.events.expect("connection.closed", peer=SHOWN)
    assert SHOWN in rdmactl(lab.a, "status").out
    for command in ["status"], ["show", shown["id"]], ["peers"], ["metrics"]:
        assert_plain(rdmactl(lab.a, *command).out)
    assert Metrics(rdmactl(lab.a, "metrics").out).total("rdmad_path_up", peer=shown["peer_name"])
    for each in daemon, peer:
        assert_plain("\n".join(line.text for line in each.process.errors))


def test_schema_refuses_what_it_does_not_describe(lab):
    event = Daemon(lab.a).events.expect("snapshot")
    schema.validate(event)
    for wrong in {"type": "novel"}, {"novel": 1}, {"seq": -1}, {"instance": "0" * 31}:
        with pytest.raises(AssertionError, match="does not allow"):
            schema.validate({**event, **wrong})
