"""Programs for the guests whose packages would add a service to the host, or replace a package.

A guest sees their files beneath the host's, so a package that the host has installed wins.
Dependencies are not followed: a library is named here, or in tools/packages.sh.
"""

import shutil
import zlib
from pathlib import Path

from .cache import CacheEntry, run_tool

MINIMAL = ["busybox-static"]
FULL = [*MINIMAL, "nftables", "prometheus", "procps", "libproc2-0",
        "systemd", "libsystemd-shared", "libapparmor1", "libip4tc2"]


class Programs(CacheEntry):
    """`root` has the packages' files, and `control` a folder of dpkg's files for each package."""

    def __init__(self, minimal: bool = False) -> None:
        self._packages = MINIMAL if minimal else FULL
        super().__init__(f"programs-{zlib.crc32(' '.join(self._packages).encode()):08x}")
        self.root = self.folder / "root"
        self.control = self.folder / "control"

    def _unpack(self, scratch: Path) -> Path:
        run_tool("apt-get", "download", *self._packages, cwd=scratch)
        result = scratch / "result"
        (result / "control").mkdir(parents=True)
        for archive in scratch.glob("*.deb"):
            name = archive.name.split("_")[0]
            run_tool("dpkg-deb", "--extract", str(archive), "root", cwd=result)
            run_tool("dpkg-deb", "--control", str(archive), f"control/{name}", cwd=result)
        # On the host these are links into /usr, which would hide the folders.
        for name in "bin", "sbin", "lib":
            if (folder := result / "root" / name).exists():
                shutil.copytree(folder, result / "root/usr" / name, symlinks=True,
                                dirs_exist_ok=True)
                shutil.rmtree(folder)
        return result
