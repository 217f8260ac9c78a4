"""The lab itself works, shown with rdma-core's rping and nothing of ours."""

from support import start_rping


def test_reset_undoes_a_flap_and_a_drop(lab):
    sleeper = lab.a.spawn(["sleep", "infinity"])
    lab.a.write("/run/rdmad/leftover", "")
    lab.a.set_link("eth0", False)
    lab.a.set_link("eth0", True)
    lab.b.drop_all()
    lab.reset()
    assert not sleeper.running
    assert lab.a.listdir("/run/rdmad") == []
    start_rping(lab, lab.b.ip).expect("rdma-ping-2:")


def test_scope_undoes_only_what_began_in_it(lab):
    sleeper, counter = lab.a.spawn(["sleep", "infinity"]), lab.a.count("tcp dport 9")
    with lab.a.scope():
        inner = lab.a.spawn(["sleep", "infinity"])
        lab.a.drop_all()
    assert sleeper.running and not inner.running
    dial = lab.b.run(["bash", "-c", f": < /dev/tcp/{lab.a.ip}/9"], check=False, timeout=5)
    assert "refused" in dial.err and counter.packets() > 0
