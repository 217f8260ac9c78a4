"""Usage: tidy.py BUILD_FOLDER [SOURCE...]

Runs clang-tidy once on each source, on every core. Left to itself it would run once for each
target that compiles the source.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

# Even with --quiet it counts the warnings that it hides in system headers.
NOISE = re.compile(r"^\d+ warnings? generated\.\n", re.M)


def first_commands(build: Path) -> list[dict[str, str]]:
    """The product's targets come before the tests', so its sources keep their own flags."""
    commands: dict[str, dict[str, str]] = {}
    for command in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(command["file"], command)
    return list(commands.values())


def lint(database: str, source: str) -> bool:
    done = subprocess.run(["clang-tidy", "-p", database, "--quiet", source], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(NOISE.sub("", done.stdout), end="", flush=True)
    return done.returncode == 0


def main(build: str, *sources: str) -> int:
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(first_commands(Path(build))))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            largest_first = sorted(sources, key=os.path.getsize, reverse=True)
            clean = list(pool.map(partial(lint, database), largest_first))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} sources are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
