"""rdmactl devices --test, on Soft-RoCE as it is and as it imitates each adapter. No daemon runs."""

import json

import pytest

from support import rdmactl
from support.adapters import imitating

RQ_PSN = {"rq_psn_writes", "rq_psn_read", "rq_psn_atomic", "rq_psn_rnr", "rq_psn_load"}
BLAMES_OLDEST = {"keeps_finished", "names_failed_send"}


def answered(device, answer):
    return {check["id"] for check in device["checks"] if check["answer"] == answer}


def test_report_has_each_device_and_no_address(lab):
    lab.a.set_link("eth1", False)
    text = lab.a.run(["rdmactl", "devices", "--test"], "app").out
    assert "rxe0: passed" in text and 'the guarantee "exact"' in text and "  no  " not in text
    assert "rxe1: skipped\n  Not tested: it has no active port with an address." in text
    assert lab.a.ip not in text and lab.a.name not in text
    assert "no RDMA device" in rdmactl(lab.a, "devices", "--test", "mlx5_0", status=1).err
    assert "without --test" in rdmactl(lab.a, "devices", "rxe0", status=2).err
    assert "skipped" in rdmactl(lab.a, "devices", "--test", "rxe1", status=1).out
    starved = lab.a.run("ulimit -l 0; rdmactl devices --test rxe0", "app", check=False)
    assert starved.status == 1 and "memlock" in starved.out


@pytest.mark.parametrize("adapter, guarantee, lacking, has_event", [
    pytest.param("mlx5", "exact", set(), False, marks=pytest.mark.long),
    pytest.param("bnxt_re", "exact", BLAMES_OLDEST, True, marks=pytest.mark.long),
    ("irdma", "messages", RQ_PSN | BLAMES_OLDEST | {"flushes_late_post"}, True)])
def test_report_finds_the_habits_of_an_adapter(lab, adapter, guarantee, lacking, has_event):
    command = [*imitating(adapter), "rdmactl", "devices", "--test", "--json", "rxe0"]
    device, = json.loads(lab.a.run(command, "app").out)["devices"]
    assert (device["result"], device["guarantee"]) == ("passed", guarantee)
    assert answered(device, "no") == lacking
    assert answered(device, "unknown") <= {"rq_psn_load", "in_order"}
    assert bool(device["timeout"]["event"]) == has_event


def test_device_that_contradicts_the_library_fails(lab):
    """The library takes this vendor to name the send that failed."""
    command = [*imitating("bnxt_re"), "LAB_VENDOR_ID=0x02c9", "rdmactl", "devices", "-t", "rxe0"]
    result = lab.a.run(command, "app", check=False)
    assert result.status == 1 and "rxe0: failed" in result.out
    assert "the send that caused it (the library relies on this)" in result.out
