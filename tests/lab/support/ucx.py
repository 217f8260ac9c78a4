"""UCX from conda-forge. Debian 12's is 1.13, which does not run on Soft-RoCE."""

import shutil
from pathlib import Path

from harness.cache import CacheEntry, run_tool
from harness.errors import LabError

VERSION = "1.22"


class Ucx(CacheEntry):
    """It brings its own rdma-core. The guests see it where it is, in the host's cache."""

    def __init__(self) -> None:
        super().__init__(f"ucx-{VERSION}")

    def perftest(self) -> str:
        self.fetch()
        return str(self.folder / "bin/ucx_perftest")

    def _unpack(self, scratch: Path) -> Path:
        if not shutil.which("micromamba"):
            raise LabError("the test of UCX needs micromamba on the PATH")
        result = scratch / "result"
        run_tool("micromamba", "create", "--yes", "--prefix", str(result), "--relocate-prefix",
                 str(self.folder), "--override-channels", "--channel", "conda-forge",
                 f"ucx={VERSION}")
        return result
