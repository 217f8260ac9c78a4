"""Programs for the guests whose packages would add a service to the host, or replace a package.

A guest sees their files beneath the host's, so a package that the host has installed wins.
Dependencies are not followed: a library is named here, or in tools/packages.sh.
"""

import io
import shutil
import tarfile
import zlib
from pathlib import Path
from typing import Sequence

from .cache import CacheEntry, run_tool

MINIMAL = ["busybox-static"]
FULL = [*MINIMAL, "nftables", "prometheus", "procps", "libproc2-0",
        "systemd", "libsystemd-shared", "libapparmor1", "libip4tc2"]
# Installed, Open MPI would take the name mpirun from a user's MPICH.
OPEN_MPI = ["netpipe-openmpi", "openmpi-bin", "openmpi-common", "libopenmpi3", "libpmix2",
            "libhwloc15", "libmunge2"]
MANUALS = "./usr/share/doc", "./usr/share/man"


class Programs(CacheEntry):
    """`root` has the packages' files, and `control` a folder of dpkg's files for each package."""

    def __init__(self, minimal: bool = False, packages: Sequence[str] = ()) -> None:
        """Without `packages`, these are the ones that the guests have from boot."""
        self._packages = packages or (MINIMAL if minimal else FULL)
        super().__init__(f"programs-{zlib.crc32(' '.join(self._packages).encode()):08x}")
        self.root = self.folder / "root"
        self.control = self.folder / "control"

    def archive(self) -> bytes:
        """`root` as a tar file, for a test that adds these packages to a running guest."""
        self.fetch()
        output = io.BytesIO()
        with tarfile.open(fileobj=output, mode="w") as tar:
            tar.add(self.root, ".", filter=lambda entry: None if entry.name in MANUALS else entry)
        return output.getvalue()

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
