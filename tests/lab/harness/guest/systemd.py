"""Hands PID 1 to systemd, with none of the host's own services."""

import glob
import os

import system

SYSTEMD = "/lib/systemd/systemd"
TARGET = b"[Unit]\nWants=basic.target systemd-journald.service\n"
HIDDEN = ["/etc/systemd/system", "/lib/systemd/system-generators", "/var/log",
          "/var/lib/systemd", "/lib/systemd/system/*.target.wants"]
# A host that is a container has these, and the guest is none.
CONTAINER_FILES = ["/.dockerenv", "/usr/sbin/policy-rc.d"]
# These describe the host's users, and QEMU cannot read them unless it runs as root.
ACCOUNT_FILES = ["/etc/shadow", "/etc/gshadow", "/etc/.pwd.lock"]


def start() -> None:
    """The agent returns from this as systemd's child."""
    os.makedirs("/etc/systemd/system", exist_ok=True)
    for folder in [found for pattern in HIDDEN for found in glob.glob(pattern)]:
        status, output = system.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder])
        if status:
            raise RuntimeError(output)
    for file in filter(os.path.lexists, CONTAINER_FILES + ACCOUNT_FILES):
        os.unlink(file)
    system.write("/etc/systemd/system/lab.target", TARGET)
    if os.fork():
        os.setpriority(os.PRIO_PROCESS, 0, 0)
        os.execve(SYSTEMD, [SYSTEMD, "--unit=lab.target"], {})
    system.run_first()
