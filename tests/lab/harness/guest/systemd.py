"""Hands PID 1 to systemd, with none of the host's own services."""

import glob
import os

import system

SYSTEMD = "/lib/systemd/systemd"
TARGET = b"[Unit]\nWants=basic.target systemd-journald.service\n"
HIDDEN = ["/etc/systemd/system", "/lib/systemd/system-generators", "/var/log",
          "/lib/systemd/system/*.target.wants"]
# A host that is a container has these, and the guest is none.
CONTAINER_FILES = ["/.dockerenv", "/usr/sbin/policy-rc.d"]


def start() -> None:
    """The agent returns from this as systemd's child."""
    for folder in [found for pattern in HIDDEN for found in glob.glob(pattern)]:
        status, output = system.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder])
        if status:
            raise RuntimeError(output)
    for file in filter(os.path.lexists, CONTAINER_FILES):
        os.unlink(file)
    system.write("/etc/systemd/system/lab.target", TARGET)
    if os.fork():
        os.setpriority(os.PRIO_PROCESS, 0, 0)
        os.execve(SYSTEMD, [SYSTEMD, "--unit=lab.target"], {})
    system.run_first()
