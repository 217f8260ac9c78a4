"""One guest's QEMU process and its console."""

import os
import re
import socket
import subprocess
from pathlib import Path

from .kernel import Kernel
from .programs import Programs

MEMORY_MIB = 2048
KERNEL_FAILURE = re.compile(r"BUG:|kernel BUG at|Oops|general protection fault|Kernel panic")


class Machine:
    def __init__(self, name: str, number: int, kernel: Kernel, programs: Programs, initramfs: Path,
                 plugs: list[int], guests: int) -> None:
        self.name = name
        self._number = number
        self._kernel = kernel
        self._programs = programs
        self._initramfs = initramfs
        self._plugs = plugs
        self._guests = guests
        self._console = initramfs.parent / f"{name}.console"
        self._console_checked = 0
        self._qemu: subprocess.Popen[bytes] | None = None

    def power_on(self) -> socket.socket:
        """Start QEMU, and return the socket that leads to the guest's agent."""
        ours, theirs = socket.socketpair()
        with theirs, self._console.open("ab") as console:
            self._qemu = subprocess.Popen(
                self._command(theirs.fileno()), pass_fds=[theirs.fileno(), *self._plugs],
                stdin=subprocess.DEVNULL, stdout=console, stderr=console)
        return ours

    def power_off(self) -> None:
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None

    def console_tail(self, count: int = 60) -> str:
        lines = self._console.read_text(errors="replace").splitlines()
        return "\n".join([f"--- console of {self.name}", *lines[-count:]])

    def kernel_failure(self) -> str | None:
        """The first BUG, Oops or panic since the last call, with the lines after it."""
        fresh = self._console.read_bytes()[self._console_checked:]
        self._console_checked += fresh.rfind(b"\n") + 1
        lines = fresh.decode(errors="replace").splitlines()
        for index, line in enumerate(lines):
            if KERNEL_FAILURE.search(line):
                return "\n".join(lines[index:index + 80])
        return None

    def _command(self, agent_fd: int) -> list[str]:
        command = [
            "qemu-system-x86_64", "-name", self.name, *_processor(), "-m", str(MEMORY_MIB),
            "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", str(self._kernel.image), "-initrd", str(self._initramfs),
            # The kernel passes LAB_* on to init as its environment.
            "-append", "console=ttyS0 quiet oops=panic panic=-1 mitigations=off no_timer_check "
                       f"cryptomgr.notests LAB_NAME={self.name} LAB_NUMBER={self._number} "
                       f"LAB_GUESTS={self._guests}",
            *_share("root", Path("/")), *_share("modules", self._kernel.modules),
            *_share("programs", self._programs.root),
            "-chardev", f"socket,id=agent,fd={agent_fd}",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
        ]
        for cable, fd in enumerate(self._plugs):
            mac = f"52:54:00:00:{cable:02x}:{self._number:02x}"
            command += ["-netdev", f"socket,id=cable{cable},fd={fd}",
                        "-device", f"virtio-net-pci,netdev=cable{cable},mac={mac},romfile="]
        return command


def _processor() -> list[str]:
    # Inside a virtual machine /dev/kvm can exist without working; the CPU flags tell.
    if (re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
            and os.access("/dev/kvm", os.R_OK | os.W_OK)):
        return ["-accel", "kvm", "-cpu", "host"]
    # QEMU 7.2 corrupts the flags when it emulates cmpxchg16b, which panics a busy guest.
    return ["-accel", "tcg", "-cpu", "max,cx16=off,la57=off"]


def _share(tag: str, path: Path) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-fsdev", f"local,id={tag},path={escaped},security_model=none,readonly=on,"
                      "multidevs=remap",
            "-device", f"virtio-9p-pci,fsdev={tag},mount_tag={tag}"]
