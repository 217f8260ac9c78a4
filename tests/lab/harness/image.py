"""The initramfs, built for each run. It carries everything a guest takes from the checkout,
so the guests never see where the checkout is or who may read it."""

import os
import shutil
import subprocess
from pathlib import Path

from .errors import LabError
from .kernel import Kernel
from .programs import Programs

GUEST_FILES = Path(__file__).parent / "guest"


def build_initramfs(build_dir: Path, kernel: Kernel, programs: Programs, minimal: bool,
                    work: Path) -> Path:
    tree = work / "initramfs"
    shutil.copytree(GUEST_FILES, tree / "lab", ignore=shutil.ignore_patterns("__pycache__"))
    (tree / "lab/init").rename(tree / "init")
    (tree / "bin").mkdir()
    shutil.copy(programs.root / "usr/bin/busybox", tree / "bin")
    _stage_modules(kernel, tree / "modules")
    _stage_programs(build_dir, tree / "stage", minimal)
    archive = work / "initrd"
    _pack(tree, archive)
    shutil.rmtree(tree)
    return archive


def _stage_modules(kernel: Kernel, folder: Path) -> None:
    folder.mkdir()
    for position, (name, content) in enumerate(kernel.boot_modules()):
        (folder / f"{position:03}-{name}").write_bytes(content)


def _stage_programs(build_dir: Path, stage: Path, minimal: bool) -> None:
    done = subprocess.run(["meson", "install", "-C", build_dir, "--no-rebuild", "--destdir", stage,
                           *["--tags=runtime"] * minimal],
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode != 0:
        raise LabError(f"cannot stage {build_dir}. Run: ./dev build\n{done.stdout}{done.stderr}")
    if minimal:
        return
    programs = {path.name: path for path in build_dir.glob("tests/lab/programs/*")}
    programs |= {f"rdmac-{path.name}": path for path in build_dir.glob("examples/*")}
    bindir = stage / "usr/local/bin"
    bindir.mkdir(parents=True, exist_ok=True)
    for name, path in programs.items():
        if path.is_file() and os.access(path, os.X_OK):
            shutil.copy(path, bindir / name)


def _pack(tree: Path, archive: Path) -> None:
    paths = sorted(tree.rglob("*"))
    for path in paths:
        if not path.is_symlink():  # Undo the host's umask, which could lock out "app".
            path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    names = b"".join(bytes(path.relative_to(tree)) + b"\0" for path in paths)
    with archive.open("wb") as output:
        subprocess.run(["cpio", "--create", "--format=newc", "--null", "--owner=0:0", "--quiet"],
                       cwd=tree, input=names, stdout=output, check=True)
