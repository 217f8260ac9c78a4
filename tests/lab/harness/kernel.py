"""Debian kernels for the guests: unpacked into the user's cache, never installed."""

import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from .errors import LabError

METAPACKAGES = {"6.12": "linux-image-6.12-amd64", "6.1": "linux-image-amd64"}
DEFAULT = "6.12"

# What the initramfs loads. The guest finds every other module with modprobe.
BOOT_MODULES = ["virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay",
                "crc32c_generic", "crc32_generic", "nf_tables", "rdma_ucm", "rdma_rxe"]


class Kernel:
    """One kernel series in the cache. Delete its folder to take a newer build."""

    def __init__(self, series: str) -> None:
        if series not in METAPACKAGES:
            raise LabError(f"no kernel {series}: choose from {', '.join(METAPACKAGES)}")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.series = series
        self.folder = cache.absolute() / "rdmad-lab" / f"linux-{series}"
        self.image = self.folder / "vmlinuz"
        self.modules = self.folder / "lib/modules"

    @property
    def cached(self) -> bool:
        return self.image.exists()

    def fetch(self) -> None:
        """Fill the cache if need be. The folder appears whole or not at all."""
        if self.cached:
            return
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
            unpacked = self._unpack(Path(scratch))
            try:
                unpacked.rename(self.folder)
            except OSError:
                if not self.cached:  # Otherwise another run got there first.
                    raise

    def boot_modules(self) -> list[tuple[str, bytes]]:
        """The name and uncompressed content of each boot module, in loading order."""
        (release,) = self.modules.iterdir()
        plan = _tool("modprobe", "--config=/dev/null", "--dirname=.", "--show-depends",
                     f"--set-version={release.name}", "--all", *BOOT_MODULES, cwd=self.folder)
        modules = {}
        for relative in re.findall(r"^insmod .*?/lib/modules/[^/]+/(kernel/\S+)", plan, re.M):
            path = release / relative
            data = path.read_bytes()
            modules[path.name.removesuffix(".xz")] = (
                lzma.decompress(data) if path.suffix == ".xz" else data)
        return list(modules.items())

    def _unpack(self, scratch: Path) -> Path:
        _tool("apt-get", "download", self._package(), cwd=scratch)
        (archive,) = scratch.glob("*.deb")
        _tool("dpkg-deb", "--extract", archive.name, "package", cwd=scratch)
        package, result = scratch / "package", scratch / "result"
        (release,) = [*package.glob("lib/modules/*"), *package.glob("usr/lib/modules/*")]
        (result / "lib/modules").mkdir(parents=True)
        shutil.copyfile(package / f"boot/vmlinuz-{release.name}", result / "vmlinuz")
        release.rename(result / "lib/modules" / release.name)
        _tool("depmod", "--basedir", str(result), release.name)
        return result

    def _package(self) -> str:
        metapackage = METAPACKAGES[self.series]
        depends = _tool("apt-cache", "depends", metapackage)
        found = re.search(rf"Depends: (linux-image-{re.escape(self.series)}\.\S+)", depends)
        if not found:
            raise LabError(f"{metapackage} does not lead to Linux {self.series}: the lab needs "
                           "Debian 12's main and security archives. Run: apt-get update")
        return found[1]


def _tool(*argv: str, cwd: Path | None = None) -> str:
    # An ordinary user's PATH leaves out the folders that hold modprobe and depmod.
    env = dict(os.environ, LC_ALL="C", PATH=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True)
    if done.returncode != 0:
        raise LabError(f"cannot prepare the kernel: {' '.join(argv)} failed:\n{done.stderr}")
    return done.stdout
