"""What a process holds, for finding leaks."""

import re

from harness import Host


def usage(host: Host, pid: int) -> dict[str, int]:
    """Its open files, its mappings (each rxe queue is one), and its private memory in KiB."""
    memory = re.findall(r"Anonymous:\s+(\d+)", host.read(f"/proc/{pid}/smaps_rollup"))
    return {
        "fds": len(host.listdir(f"/proc/{pid}/fd")),
        "queues": host.read(f"/proc/{pid}/maps").count("uverbs"),
        "memory_kib": int(memory[0]),
    }
