"""The guest's identity, users and files."""

import os
import resource

from topology import CABLES, HOSTS

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
USERS = {"root": 0, "app": 1000}
SCRATCH_FOLDERS = ["/run/rdmad", "/etc/rdmad", "/tmp", "/dev/shm"]

# What systemd gives a login or a service. Root may lock memory beyond its limit.
LIMITS = {resource.RLIMIT_MEMLOCK: (8 << 20, 8 << 20), resource.RLIMIT_NOFILE: (1024, 524288)}


def configure(name: str, guests: int) -> None:
    os.environ["PATH"] = PATH
    write("/proc/sys/kernel/hostname", name.encode())
    names = "".join(f"{CABLES[2].ipv4(number)} {host}\n" for host, number in HOSTS.items()
                    if number <= guests)
    files = {
        "hostname": f"{name}\n",
        "hosts": f"127.0.0.1 localhost\n::1 localhost\n{names}",
        "resolv.conf": "",
        "nsswitch.conf": "".join(f"{database}: files\n" for database in (
            "passwd", "group", "shadow", "hosts", "networks", "protocols", "services")),
        "passwd": "".join(f"{user}:x:{n}:{n}::/tmp:/bin/sh\n" for user, n in USERS.items()),
        "group": "".join(f"{user}:x:{n}:\n" for user, n in USERS.items()),
        "machine-id": f"{HOSTS[name]:032x}\n",
    }
    for file, text in files.items():
        # Replace it by a rename, because the host's file may be a dangling symbolic link.
        write("/etc/lab.new", text.encode())
        os.rename("/etc/lab.new", f"/etc/{file}")
    for kind, limit in LIMITS.items():
        resource.setrlimit(kind, limit)
    run_first()


def run_first() -> None:
    """Output is timed when the agent passes it on, so the agent must not queue for the CPU."""
    os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
    os.nice(-20)


def read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def write(path: str, data: bytes) -> None:
    with open(path, "wb") as file:
        file.write(data)


def empty_scratch_folders() -> None:
    for folder in SCRATCH_FOLDERS:
        os.makedirs(folder, exist_ok=True)
        _empty(folder)


def _empty(folder: str) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            _empty(entry.path)
            os.rmdir(entry.path)
        else:
            os.unlink(entry.path)


def run(argv: list[str], script: str = "") -> tuple[int, str]:
    """Run a tool for the agent itself. Returns its status, and its stdout and stderr together."""
    stdin, output = os.memfd_create("stdin"), os.memfd_create("output")
    try:
        os.pwrite(stdin, script.encode(), 0)
        pid = os.posix_spawnp(argv[0], argv, {"PATH": PATH}, file_actions=[
            (os.POSIX_SPAWN_DUP2, fd, target) for target, fd in enumerate([stdin, output, output])])
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return status, os.pread(output, 65536, 0).decode(errors="replace")
    finally:
        os.close(stdin)
        os.close(output)
