"""The benchmarks still run. No time is judged here: docs/performance.md has the figures."""

from pathlib import Path

import pytest

from driver import faults, listing, outside, rows, speed
from driver.figures import Target
from driver.plan import Plan
from driver.real_host import RealHost
from driver.sites import BARE, OURS, LabSite
from harness import LabError, wait_until


@pytest.fixture
def plan(build_dir):
    return Plan(build_dir / "tests/bench", smoke=True, outside=False)


def medians(name, plan):
    row = rows.run_row(name, plan, None)
    assert "error" not in row, row["error"]
    return [figure["ours"]["median"] for figure in row["figures"]]


def test_core_model_loses_a_rail_without_a_failed_attempt(plan):
    *work, failed_attempts, dials = medians("core", plan)
    assert min(work) > 0 and failed_attempts == 0 and dials > 0


def test_outside_programs_are_read_in_our_units_and_their_failures_are_not():
    bandwidth = " #bytes #iterations BW peak[MB/sec] BW average[MB/sec] MsgRate[Mpps]\n"
    assert outside.parse_bandwidth(bandwidth + " 65536 50 9.00 8.00 0.000128") == 8.388608
    assert outside.parse_bandwidth(bandwidth + " 64 50 0.00 0.24 0.004000") == 0.256
    assert outside.parse_latency(" #bytes #iterations t_min t_max t_typical t_avg[usec] t_stdev\n"
                                 " 64 300 596.71 4026.00 837.47 916.80 249.13") == 916.8
    assert outside.parse_pingpong("bytes #sent #ack total time MB/sec usec/xfer Mxfers/sec\n"
                                  "64 100 =100 12k 0.23s 0.06 1144.72 0.00") == 1144.72
    steps = "".join(f"{step:13}: 2.00 0.08 6.00 15.36\n"
                    for step in (*outside.CMTIME_STEPS, "disconnect"))
    assert outside.parse_cmtime(steps) == 10
    with pytest.raises(ValueError):
        outside.parse_cmtime("event: RDMA_CM_EVENT_REJECTED, error: 8\n" + steps)
    for printed in "inf", "-nan", "0.00":
        with pytest.raises(LabError):
            outside.measured(float(printed))


def test_drift_of_the_machine_cancels_against_a_program_that_runs_now_and_then():
    rounds = []

    def ours():
        rounds.append(100 + 10 * len(rounds))
        return rounds[-1]

    def twice_as_slow():
        if len(rounds) == 26:
            raise LabError("it hung")
        return 2 * (rounds[-1] + 5)

    figure = speed.compare(Plan(Path()), "", "", Target(1), 40, {OURS: ours},
                           {"other": twice_as_slow}, {"other": 10})
    assert figure.ratios("other") == [0.5] * 3
    assert figure.note == "other gave no result in 1 of 4 runs"


def test_both_programs_run_their_commands(lab, plan):
    site = LabSite(plan.programs, lab)
    site.prepare()
    for name in BARE, OURS:
        client = site.start(name)
        assert client.do("connect", 1)["seconds"] > 0
        assert client.do("latency", 64, 20)["count"] > 0
        assert speed.rate(client.do("send", 64, 64, 20)) > 0
        assert speed.rate(client.do("write", 65536, 4, 20)) > 0
        assert client.do("open", 4, 2)["count"] == 4

    waiting = client.expect("waiting", since=client.begin("recover")).at
    lab.a.run(["rdmactl", "reconnect", "--all"])
    assert client.expect("recover", since=waiting)["downs"] == 4

    flowing = faults.begin_watch(client, faults.PULSE)
    lab.a.run(["rdmactl", "reconnect", "--all"])
    wait_until(lambda: min(shown["generation"] for shown in site.ask("status")["connections"]) > 1,
               10, "the watched connection to be replaced")
    watch = faults.end_watch(client, flowing)
    assert (watch["failed"], watch["downs"]) == (False, 1) and sum(watch["bins"]) > 0

    client.do("keep")
    for _ in range(2):
        assert client.do("latency", 64, 1)["count"] > 0
        assert speed.rate(client.do("send", 64, 64, 1)) > 0
    assert sum(shown["generation"] == 1 for shown in site.ask("status")["connections"]) == 2

    client.begin("send", 64, 129, 1)
    assert client.process.wait() == 1
    assert "from 1 to 128, not '129'" in client.process.result().err


def test_a_connection_heals_beside_a_listing(lab, plan):
    site = LabSite(plan.programs, lab)
    site.prepare()
    times = listing.heals_beside_a_listing(site, listing.start_healer(site, 20))
    shown = site.ask("status")["connections"]
    assert min(times) > 0
    assert sorted(each["generation"] for each in shown) == [1] * 19 + [1 + len(times)]


def test_program_behind_a_remote_shell_gets_its_words_and_ends_with_its_scope():
    host = RealHost("peer", ["sh", "-c"])
    with host.scope():
        process = host.spawn(["sh", "-c", 'echo "$1"; exec sleep 100', "sh", "two $words"])
        assert process.expect("two").text == "two $words"
    assert not process.running
