"""Checks that each folder of the product includes only the headers that its layer may use.

LAYERS is the rule. A new folder needs a row, and a new dependency needs an entry in its row.
Only direct #include lines are read. Prints TAP, with one case for each folder.
"""

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Iterator

TOP = Path(__file__).parents[2]
PRODUCT = "lib", "daemon", "cli", "examples"

# A folder, and the other folders whose headers it may include. "a/*" on the right means a and
# every folder below it. On the left, it makes those folders one layer with one row.
LAYERS = {
    "lib/include": "",
    "lib/base": "",
    "lib/json": "lib/base",
    "lib/protocol": "lib/base",
    "lib/verbs": "lib/base lib/protocol",

    "lib/client": "lib/base lib/protocol lib/verbs lib/include lib/client/managed",
    "lib/client/managed": "lib/base lib/protocol lib/verbs lib/include lib/client",

    "lib/preload": "",
    "lib/adopt": "lib/base lib/protocol lib/verbs lib/include lib/client lib/client/managed "
                 "lib/preload",

    "lib/doctor/facts": "lib/base lib/json lib/protocol lib/verbs",
    "lib/doctor/rules": "lib/base lib/json lib/protocol lib/doctor/facts",
    "lib/doctor/cluster": "lib/base lib/json lib/protocol lib/doctor/facts lib/doctor/rules",
    "lib/doctor/probe": "lib/base lib/json lib/protocol lib/verbs lib/doctor/facts "
                        "lib/doctor/rules",

    "daemon/core/common": "lib/base lib/protocol",
    "daemon/core/fairness": "lib/base lib/protocol daemon/core/common",
    "daemon/core/path": "lib/base lib/protocol daemon/core/common daemon/core/fairness",
    "daemon/core/connection": "lib/base lib/protocol daemon/core/common daemon/core/fairness "
                              "daemon/core/path",
    "daemon/core": "lib/base lib/protocol daemon/core/*",

    "daemon/config": "lib/base lib/protocol daemon/core/*",
    "daemon/log": "lib/base lib/json lib/protocol",
    "daemon": "lib/base lib/json lib/protocol lib/verbs daemon/*",
    "daemon/control": "lib/base lib/json lib/protocol daemon/*",
    "daemon/doctor": "lib/base lib/json lib/protocol lib/doctor/* daemon/*",
    "daemon/health": "lib/base lib/json lib/protocol daemon/*",
    "daemon/io": "lib/base lib/protocol lib/doctor/probe daemon/*",
    "daemon/io/rdma": "lib/base lib/protocol lib/verbs lib/doctor/facts daemon/*",
    "daemon/monitor": "lib/base lib/json lib/protocol lib/doctor/facts daemon/*",

    # rdmactl and the examples reach the client library only through lib/include/rdmaclient.h.
    "cli": "lib/base lib/json cli/*",
    "cli/commands": "lib/base lib/json cli cli/selftest",
    "cli/selftest": "lib/base lib/json lib/verbs cli",
    "cli/doctor": "lib/base lib/json lib/protocol lib/doctor/* cli",
    "cli/explain": "lib/base lib/json lib/protocol lib/doctor/rules cli",
    "cli/pipe": "lib/base lib/json lib/include cli",
    "cli/run": "lib/base lib/json lib/preload cli",
    "examples": "lib/include",
}

# The core does no I/O, so these are its only system headers. It takes only types from verbs.h.
CORE = "daemon/core/*"
CORE_SYSTEM_HEADERS = {"assert.h", "errno.h", "infiniband/verbs.h", "inttypes.h", "limits.h",
                       "stdarg.h", "stdbool.h", "stddef.h", "stdint.h", "stdlib.h", "string.h"}


def matches(folder: str, pattern: str) -> bool:
    return folder == pattern.removesuffix("/*") or fnmatch(folder, pattern)


def folder_of(path: Path) -> str:
    return str(path.resolve().parent.relative_to(TOP.resolve()))


def find_header(source: Path, name: str) -> Path | None:
    """Searches as the compiler does. Returns None for a system header."""
    candidates = (folder / name for folder in (source.parent, TOP, TOP / "lib/include"))
    return next((path for path in candidates if path.is_file()), None)


def violations(folder: str, sources: list[Path]) -> Iterator[str]:
    row = folder if folder in LAYERS else next((r for r in LAYERS if matches(folder, r)), None)
    if row is None:
        yield f"{folder} has no row in LAYERS"
        return
    allowed = [row, *LAYERS[row].split()]
    for source in sources:
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
            if header := find_header(source, name):
                if not any(matches(folder_of(header), pattern) for pattern in allowed):
                    yield f"{source.name} includes {name}, but may use only: {' '.join(allowed)}"
            elif matches(folder, CORE) and name not in CORE_SYSTEM_HEADERS:
                yield f"{source.name} includes {name}, which is not in CORE_SYSTEM_HEADERS"


def main() -> None:
    folders: dict[str, list[Path]] = {}
    for top in PRODUCT:
        for source in sorted((TOP / top).rglob("*.[ch]")):
            folders.setdefault(folder_of(source), []).append(source)
    print(f"1..{len(folders)}")
    for number, (folder, sources) in enumerate(sorted(folders.items()), 1):
        found = list(violations(folder, sources))
        for violation in found:
            print(f"# {violation} (see tests/unit/test_layers.py)")
        print(f"{'not ok' if found else 'ok'} {number} - {folder}")


main()
