"""The guests and the network between them."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .cables import Cables
from .errors import LabError
from .guest.topology import CABLES, HOSTS
from .host import Host
from .image import build_initramfs
from .kernel import DEFAULT, Kernel
from .machine import Machine
from .programs import Programs
from .switches import Switches


class Lab:
    """A context manager that boots the guests on entry and leaves nothing behind on exit.

    A minimal lab has only rdmad, rdmactl and their libraries, so nothing else needs to be built.
    Two guests are joined by cables, and three or four by switches.
    """

    a: Host
    b: Host

    def __init__(self, build_dir: str | Path, kernel: str = DEFAULT, minimal: bool = False,
                 guests: int = 2) -> None:
        self.kernel = kernel
        self.hosts: list[Host] = []
        self._build_dir = Path(build_dir).absolute()
        self._minimal = minimal
        self._guests = guests

    def __enter__(self) -> "Lab":
        kernel, programs = Kernel(self.kernel), Programs(self._minimal)
        kernel.fetch()
        programs.fetch()
        with ExitStack() as cleanup:
            work = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rdmad-lab.")))
            initramfs = build_initramfs(self._build_dir, kernel, programs, self._minimal, work)
            cables = (Cables(len(CABLES)) if self._guests == 2
                      else Switches(len(CABLES), self._guests))
            cleanup.callback(cables.close)
            self.hosts = []
            for side, (name, number) in enumerate(list(HOSTS.items())[:self._guests]):
                machine = Machine(name, number, kernel, programs, initramfs, cables.plugs(side),
                                  self._guests)
                host = Host(machine, number)
                host.power_on()
                cleanup.callback(host.power_off)
                self.hosts.append(host)
            self.a, self.b = self.hosts[:2]
            for host in self.hosts:
                host.wait_for_boot()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def reset(self) -> None:
        """Put the guests back as they booted. Then raise if any had failed."""
        with ThreadPoolExecutor() as pool:
            problems = [text for found in pool.map(Host.reset, self.hosts) for text in found]
        if problems:
            raise LabError("\n".join(problems))

    def transcript(self) -> str:
        """The output of every process spawned since the last reset."""
        processes = [process for host in self.hosts for process in host.processes]
        processes.sort(key=lambda process: process.started)
        return "\n".join(process.transcript() for process in processes)
