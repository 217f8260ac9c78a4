"""What a process holds, for finding leaks."""

import re
import signal

from harness import Host, Process

# Put before a command. Chunks in malloc's thread cache would count as in use.
METERED = ("env", "LD_PRELOAD=/usr/local/bin/heap-report.so",
           "GLIBC_TUNABLES=glibc.malloc.tcache_count=0")


def open_files(host: Host, process: Process) -> int:
    return len(host.listdir(f"/proc/{process.pid}/fd"))


def resources_outside_daemon(host: Host, selection: str) -> int:
    """Counts what `rdma resource show SELECTION` lists. rdmad's share changes with its paths."""
    shown = host.run(f"rdma resource show {selection}").out.splitlines()
    return sum("rdmad" not in line.split() for line in shown)


def usage(host: Host, process: Process) -> dict[str, int]:
    """The process must have been started with METERED."""
    heap = process.expect("^heap: ", since=process.signal(signal.SIGUSR2), errors=True)
    resident = re.findall(r"Anonymous:\s+(\d+)", host.read(f"/proc/{process.pid}/smaps_rollup"))
    return {
        "fds": open_files(host, process),
        "mapped_queues": host.read(f"/proc/{process.pid}/maps").count("uverbs"),
        "heap_bytes": int(heap.text.split()[1]),
        "resident_kib": int(resident[0]),
    }
