"""Debian packages that only the guests need: unpacked into the user's cache, never installed."""

import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

from .errors import LabError


class CacheEntry(ABC):
    """One folder of the cache. Delete it to take newer packages."""

    def __init__(self, name: str) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = cache.absolute() / "rdmad-lab" / name

    @property
    def cached(self) -> bool:
        return self.folder.exists()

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

    @abstractmethod
    def _unpack(self, scratch: Path) -> Path:
        """Make the folder somewhere under scratch, and return it."""


def run_tool(*argv: str, cwd: Path | None = None) -> str:
    # An ordinary user's PATH leaves out the folders that hold modprobe and depmod.
    env = dict(os.environ, LC_ALL="C", PATH=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    done = subprocess.run(argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True,
                          text=True)
    if done.returncode != 0:
        raise LabError(f"cannot prepare the guests: {' '.join(argv)} failed:\n{done.stderr}")
    return done.stdout
