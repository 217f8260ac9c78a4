"""Debian kernels for the guests."""

import lzma
import re
import shutil
from pathlib import Path

from .cache import CacheEntry, run_tool
from .errors import LabError

METAPACKAGES = {"6.12": "linux-image-6.12-amd64", "6.1": "linux-image-amd64"}
DEFAULT = "6.12"

# What the initramfs loads. The guest finds every other module with modprobe.
BOOT_MODULES = ["virtio_pci", "virtio_console", "virtio_net", "9pnet_virtio", "9p", "overlay",
                "crc32c_generic", "crc32_generic", "nf_tables", "rdma_ucm", "rdma_rxe"]


class Kernel(CacheEntry):
    def __init__(self, series: str) -> None:
        if series not in METAPACKAGES:
            raise LabError(f"no kernel {series}: choose from {', '.join(METAPACKAGES)}")
        super().__init__(f"linux-{series}")
        self.series = series
        self.image = self.folder / "vmlinuz"
        self.modules = self.folder / "lib/modules"

    def boot_modules(self) -> list[tuple[str, bytes]]:
        """The name and uncompressed content of each boot module, in loading order."""
        (release,) = self.modules.iterdir()
        plan = run_tool("modprobe", "--config=/dev/null", "--dirname=.", "--show-depends",
                        f"--set-version={release.name}", "--all", *BOOT_MODULES, cwd=self.folder)
        modules = {}
        for relative in re.findall(r"^insmod .*?/lib/modules/[^/]+/(kernel/\S+)", plan, re.M):
            path = release / relative
            data = path.read_bytes()
            modules[path.name.removesuffix(".xz")] = (
                lzma.decompress(data) if path.suffix == ".xz" else data)
        return list(modules.items())

    def _unpack(self, scratch: Path) -> Path:
        run_tool("apt-get", "download", self._package(), cwd=scratch)
        (archive,) = scratch.glob("*.deb")
        run_tool("dpkg-deb", "--extract", archive.name, "package", cwd=scratch)
        package, result = scratch / "package", scratch / "result"
        (release,) = [*package.glob("lib/modules/*"), *package.glob("usr/lib/modules/*")]
        (result / "lib/modules").mkdir(parents=True)
        shutil.copyfile(package / f"boot/vmlinuz-{release.name}", result / "vmlinuz")
        release.rename(result / "lib/modules" / release.name)
        run_tool("depmod", "--basedir", str(result), release.name)
        return result

    def _package(self) -> str:
        metapackage = METAPACKAGES[self.series]
        depends = run_tool("apt-cache", "depends", metapackage)
        found = re.search(rf"Depends: (linux-image-{re.escape(self.series)}\.\S+)", depends)
        if not found:
            raise LabError(f"{metapackage} does not lead to Linux {self.series}: the lab needs "
                           "Debian 12's main and security archives. Run: apt-get update")
        return found[1]
