"""The stub of rdmactl run with the real rdma-core, and no daemon. tests/preload has the rest."""

from support.adopted import RUN
from support.rping import PORT, wait_for_cm_listener


def test_rping_runs_with_the_stub(lab):
    rping = [*RUN, "rping", "-a", lab.b.ip, "-p", PORT, "-C", 3, "-V", "-v"]
    server = lab.b.spawn([*rping, "-s"], user="app")
    wait_for_cm_listener(lab.b, PORT)
    assert "/rdmad/librdmad-preload.so" in lab.b.run(["cat", f"/proc/{server.pid}/maps"]).out
    lines = lab.a.run([*rping, "-c"], user="app").out.splitlines()
    assert [line.split(":")[:2] for line in lines] == [
        ["ping data", f" rdma-ping-{number}"] for number in range(3)]
    assert server.wait(20) == 0
