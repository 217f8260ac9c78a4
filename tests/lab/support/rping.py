"""rdma-core's rping, which uses the CM and nothing of ours."""

from harness import Host, Lab, Process, wait_until

PORT = 7174


def wait_for_cm_listener(host: Host, port: int) -> None:
    wait_until(lambda: f":{port}" in host.run("rdma resource show cm_id state LISTEN".split()).out,
               10, f"a CM listener on port {port}")


def start_rping(lab: Lab, address: str, size: int = 64, count: int = 3) -> Process:
    """Start an rping from a to b, as an ordinary user, and return the client."""
    options = ["-a", address, "-p", PORT, "-S", size, "-C", count, "-V"]
    lab.b.spawn(["rping", "-s", *options], user="app")
    wait_for_cm_listener(lab.b, PORT)
    return lab.a.spawn(["stdbuf", "-oL", "rping", "-c", "-v", *options], user="app")
