"""./dev demo: runs the echo example between two guests, breaks their network, and shows it heal.

Usage: demo.py BUILD_DIR
"""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from harness import Lab, LabError, now, wait_until
from support import PORT, Records, start_daemons

ECHO_SECONDS = 3600  # It is the demo that ends the echo, not the clock.
HEAL_SECONDS = 15
SHOWN = ("connection.", "path.mtu", "peer.")

began = now()


def announce(text: str) -> None:
    text = f"[{now() - began:5.1f} s] {text}"
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def boot(build_dir: str, cleanup: ExitStack) -> Lab:
    announce("Booting two guests with Soft-RoCE")
    with ThreadPoolExecutor() as pool:
        booting = pool.submit(cleanup.enter_context, Lab(build_dir))
        while wait([booting], timeout=1).not_done:
            print(".", end="", flush=True)
    print()
    return booting.result()


class Stage:
    """The echo client on host-a and its server on host-b, seen through host-a's daemon."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        for host in lab.hosts:
            host.set_mtu("eth0", 4200)
        self.daemons = start_daemons(lab)
        self._shown: set[tuple[str, int]] = set()
        lab.b.spawn(["rdmac-echo", "--listen", PORT], user="app").expect("listening")
        self.client = lab.a.spawn(["rdmac-echo", lab.b.ip, PORT, ECHO_SECONDS], user="app")

    @property
    def events(self) -> Records:
        return self.daemons.a.events

    def await_event(self, kind: str, since: float = 0, **members: object) -> float:
        """Print events as they come, up to that one. Returns its time."""
        def arrived():
            found = self.events.all(kind, since, **members)
            self.print_events()
            return found

        return wait_until(arrived, HEAL_SECONDS, kind)[0].at

    def print_events(self) -> None:
        for event in self.events.all(lambda kind: kind.startswith(SHOWN)):
            if (event["instance"], event["seq"]) not in self._shown:
                self._shown.add((event["instance"], event["seq"]))
                print(f"    {event['time'][11:23]}  {event['type']:<19} {event['message']}")

    def print_status(self) -> None:
        print("\n    host-a$ rdmactl status")
        for line in self.lab.a.run(["rdmactl", "status"], check=False).out.splitlines()[2:]:
            print(f"    {line}".rstrip())
        print()

    def await_replies(self) -> None:
        """Heartbeats are empty, so only the echo server sends packets this large."""
        replies = self.lab.a.count("udp dport 4791 meta length > 1000")
        wait_until(lambda: replies.packets() > 200, HEAL_SECONDS, "replies to flow")
        replies.end()
        if not self.client.running:
            raise LabError(self.client.transcript())

    def await_healing(self, since: float, **members: object) -> None:
        healed = self.await_event("connection.up", since, **members)
        self.await_replies()
        self.print_status()
        print(f"    Healed in {healed - since:.2f} s, and replies are flowing.")

    def await_outage(self, since: float) -> None:
        self.await_event("connection.down", since)
        self.print_status()
        print("    Now the fault ends.")


def filter_rdma(stage: Stage) -> None:
    announce("A firewall on host-b drops RDMA, UDP port 4791")
    fault = stage.lab.b.drop_rdma()
    stage.await_outage(fault.started)
    stage.await_healing(fault.end())


def move_address(stage: Stage) -> None:
    host = stage.lab.a
    announce("host-a loses its address, and with it its GID")
    stage.await_outage(host.remove_address("eth0", f"{host.ip}/24"))
    stage.await_healing(host.add_address("eth0", f"{host.ip}/24"))


def kill_daemons(stage: Stage) -> None:
    announce("Both daemons are killed with SIGKILL, and started again")
    generation = stage.daemons.a.connection()["generation"]
    for daemon in stage.daemons:
        daemon.kill()
    stage.await_replies()
    print("    Replies are flowing with no daemon running.")
    for daemon in stage.daemons:
        daemon.start()
    wait_until(lambda: stage.daemons.a.connection()["state"] == "ready", HEAL_SECONDS,
               "the library to register again")
    stage.print_events()
    stage.print_status()
    if stage.daemons.a.connection()["generation"] != generation:
        raise LabError("the restart cost the connection its QP")
    print("    The same generation: the application noticed nothing.")


def drop_jumbo_frames(stage: Stage) -> None:
    announce("The network starts to drop jumbo frames, and goes on doing so")
    stage.await_healing(stage.lab.b.drop_large(1500).started, mtu=1024)


def flap_link(stage: Stage) -> None:
    announce("host-b's link goes down and up, which on Linux 6.12 kills its RDMA CM")
    stage.await_outage(stage.lab.b.set_link("eth0", False))
    stage.await_healing(stage.lab.b.set_link("eth0", True))


SCENES = [filter_rdma, move_address, kill_daemons, drop_jumbo_frames, flap_link]


def play(lab: Lab) -> None:
    announce("Starting rdmad on both, and the echo example from host-a to host-b")
    stage = Stage(lab)
    stage.await_event("connection.up")
    stage.await_replies()
    stage.print_status()
    for scene in SCENES:
        scene(stage)
    announce("One connection lived through all of it. This is what the application saw:")
    for line in stage.client.lines:
        print(f"    {line.text}")


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__.splitlines()[-1], file=sys.stderr)
        return 2
    try:
        with ExitStack() as cleanup:
            play(boot(sys.argv[1], cleanup))
    except (LabError, AssertionError) as error:
        print(f"\ndemo: failed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
