"""./dev demo: programs on two guests go on while their cables are cut and a daemon is killed.

Usage: demo.py BUILD_DIR
"""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from harness import Lab, LabError, now, wait_until
from support import PORT, Daemons, Records, start_daemons
from support.adopted import RUN, Hold, Pair, same_options

# Data flows until the demo says that there has been enough.
SENDER = f"""head -c 500000 /dev/urandom > /tmp/block && mkfifo /tmp/sent
    sha256sum < /tmp/sent &
    until [ -e /tmp/enough ]; do date +%N; cat /tmp/block; done |
        tee /tmp/sent | rdmactl pipe --json 192.0.2.2 {PORT} && wait"""
RECEIVER = f"rdmactl pipe --listen {PORT} | sha256sum"
PINGPONG = "ibv_rc_pingpong -d rxe0 -g 1 -c -e -n 1000"
HEAL_SECONDS = 15
SHOWN = ("connection.", "path.up", "path.down", "peer.")

began = now()


def announce(text: str) -> None:
    text = f"[{now() - began:5.1f} s] {text}"
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def boot(build_dir: str, cleanup: ExitStack) -> Lab:
    announce("Booting two guests with Soft-RoCE")
    with ThreadPoolExecutor() as pool:
        booting = pool.submit(cleanup.enter_context, Lab(build_dir, minimal=True))
        while wait([booting], timeout=1).not_done:
            print(".", end="", flush=True)
    print()
    return booting.result()


class Observer:
    """Shows what host-a's daemon sees."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.daemons: Daemons = start_daemons(lab)
        self._shown: set[tuple[str, int]] = set()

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


def print_ending(pair: Pair, lines: int) -> int:
    status = pair.client.wait(8 * HEAL_SECONDS)
    for line in (pair.client.errors or pair.client.lines)[-lines:]:
        print(f"    {line.text}")
    print(f"    It has exited with status {status}.")
    return status


def lose_link_on_bare_verbs(lab: Lab) -> None:
    announce("An ordinary program is running, and host-a's first link goes down")
    print(f"    host-a$ {PINGPONG} host-b")
    hold = Hold(lab)
    pair = Pair(lab, same_options(PINGPONG, 18515), ((), ()))
    hold.wait(pair.ends)
    lab.a.set_link("eth0", False)
    if not print_ending(pair, 2):
        raise LabError("the program finished before the link went down")


def lose_link_under_rdmactl_run(lab: Lab) -> None:
    announce("The same program and the same fault, under rdmactl run")
    print(f"    host-a$ {' '.join(RUN)} {PINGPONG} host-b")
    observer, hold = Observer(lab), Hold(lab)
    pair = Pair(lab, same_options(PINGPONG, 18515))
    observer.await_event("path.up", device="rxe1")
    hold.wait(pair.ends)
    observer.await_event("connection.up", lab.a.set_link("eth0", False), device="rxe1")
    observer.print_status()
    if print_ending(pair, 2):
        raise LabError(pair.client.transcript())


class Demo(Observer):
    """rdmactl pipe from host-a to host-b."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.receiver = lab.b.spawn(RECEIVER, user="app")
        wait_until(lambda: self.daemons.b.ask("status")["listeners"], HEAL_SECONDS, "the listener")
        self.sender = lab.a.spawn(SENDER, user="app")

    def await_data(self, interface: str) -> None:
        """Heartbeats are small, so only the copy sends packets this large."""
        data = self.lab.b.count("udp dport 4791 meta length > 1000", interface)
        wait_until(lambda: data.packets() > 2000, HEAL_SECONDS, "data to flow")
        data.end()
        if not self.sender.running:
            raise LabError(self.sender.transcript())

    def await_move(self, since: float, rail: int) -> None:
        moved = self.await_event("connection.up", since, device=f"rxe{rail}")
        self.await_data(f"eth{rail}")
        self.print_status()
        print(f"    On rxe{rail} after {moved - since:.2f} s, and data is flowing.")


def cut_cables(demo: Demo) -> None:
    announce("The first cable goes silent")
    first = demo.lab.b.drop_all("eth0")
    demo.await_move(first.started, 1)
    announce("The second cable goes silent too")
    second = demo.lab.b.drop_all("eth1")
    demo.await_event("connection.down", second.started)
    demo.print_status()
    announce("The first cable is repaired, and then the second")
    demo.await_move(first.end(), 0)
    demo.await_event("path.up", second.end(), device="rxe1")
    # The cable's IPv6 path may have come back first, and then one more move is due.
    home = {"state": "ready", "remote_address": demo.lab.b.ip}
    wait_until(lambda: home.items() <= demo.daemons.a.connection().items(), HEAL_SECONDS,
               "the connection to be back on its first path")


def kill_daemon(demo: Demo) -> None:
    announce("host-b's daemon is killed with SIGKILL, and started again")
    generation = demo.daemons.a.connection()["generation"]
    demo.daemons.b.kill()
    killed = now()
    demo.await_data("eth0")
    demo.print_events()
    print("    Data is flowing with no daemon there.")
    demo.daemons.b.start()
    demo.await_event("path.up", killed, device="rxe1")
    demo.print_status()
    if demo.daemons.a.connection()["generation"] != generation:
        raise LabError("the restart cost the connection its QP")
    print("    The same generation: the applications noticed nothing.")


def flap_link(demo: Demo) -> None:
    announce("host-a's first link is set down")
    demo.await_move(demo.lab.a.set_link("eth0", False), 1)
    announce("It comes back. Once it has been steady for a while, so does the connection")
    demo.await_move(demo.lab.a.set_link("eth0", True), 0)


def compare(demo: Demo) -> None:
    announce("The input ends")
    demo.lab.a.write("/tmp/enough", "")
    if demo.sender.wait(HEAL_SECONDS) or demo.receiver.wait(HEAL_SECONDS):
        raise LabError(demo.sender.transcript())
    sent, received = (end.expect(" -$").text[:64] for end in (demo.sender, demo.receiver))
    summary = json.loads(demo.sender.errors[-1].text)
    print(f"    {summary['bytes']:,} bytes, through {summary['recoveries']} recoveries")
    print(f"    SHA-256 sent      {sent}\n    SHA-256 received  {received}")
    if sent != received:
        raise LabError("the checksums differ")
    print("    They match.")


def run_demo(lab: Lab) -> None:
    for scene in lose_link_on_bare_verbs, lose_link_under_rdmactl_run:
        scene(lab)
        lab.reset()
    announce("Now a program that uses the library: `rdmactl pipe` from host-a to host-b")
    demo = Demo(lab)
    demo.await_event("path.up", device="rxe1")
    demo.await_data("eth0")
    demo.print_status()
    for step in cut_cables, kill_daemon, flap_link, compare:
        step(demo)


def main() -> int:
    if len(sys.argv) != 2:
        print(__doc__.splitlines()[-1], file=sys.stderr)
        return 2
    try:
        with ExitStack() as cleanup:
            run_demo(boot(sys.argv[1], cleanup))
    except (LabError, AssertionError) as error:
        print(f"\ndemo: failed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
