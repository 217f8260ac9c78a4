"""Unmodified programs finish under rdmactl run although their first rail fails for good."""

import pytest

from support.adopted import Pair, Program, packets_received, same_options

PERFTEST = "-d rxe0 -x 1 -F -s 4096"
PINGPONG = "ibv_rc_pingpong -d rxe0 -g 1 -c"


def rping(count):
    options = f"-a {{rail}} -V -C {count} -S 4096"
    return Program(f"rping -s {options}", f"rping -c {options}", 7174, uses_cm=True)


PROGRAMS = {
    "rping": rping(500),
    "pingpong": same_options(f"{PINGPONG} -e -n 1200", 18515),
    "pingpong_wr": same_options(f"{PINGPONG} -e -N -n 1200", 18515),
    "write_bw": same_options(f"ib_write_bw {PERFTEST} -n 10000", 18515),
    "read_bw": same_options(f"ib_read_bw {PERFTEST} -n 10000", 18515),
    "send_bw": same_options(f"ib_send_bw {PERFTEST} -e -q 4 -n 2500", 18515, qps=4),
    "write_bw_cm": Program(f"ib_write_bw {PERFTEST} -R -n 10000",
                           f"ib_write_bw {PERFTEST} -R -n 10000 {{rail}}", 18515, True, qps=2),
}
SHORT = {("rping", "black_hole"), ("write_bw", "link_down"), ("pingpong_wr", "black_hole")}


def cases():
    for name in PROGRAMS:
        for fault in "black_hole", "link_down":
            yield pytest.param(name, fault, marks=() if (name, fault) in SHORT else pytest.mark.long)


@pytest.mark.parametrize("name, fault", cases())
def test_program_finishes_on_the_other_rail(lab, daemons, name, fault, figure):
    pair = Pair(lab, PROGRAMS[name])
    pair.await_match(daemons)
    before = packets_received(lab.b, "rxe1")
    cut = lab.b.drop_all("eth0").started if fault == "black_hole" else lab.a.set_link("eth0", False)

    moved = daemons.a.events.expect("connection.up", since=cut, mode="adopted", device="rxe1")
    pair.finish()
    carried = packets_received(lab.b, "rxe1") - before
    assert carried > 1000
    figure(f"moved after {moved.at - cut:.2f} s, and ended after {pair.client.ended - cut:.1f} s "
           f"and {carried} packets")
