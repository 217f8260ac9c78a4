#!/bin/bash
# Usage: archive.sh [TAR OPTIONS]
# Writes this tree as a tar file, as it is now, without git's files or anything that was built.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

# Folders are left out: tar fails if one changes while it is read, as under a running build.
find . \( -path ./.git -o -path ./build -o -path './build-*' -o -name __pycache__ \
	-o -path ./.cache -o -path ./.pytest_cache \) -prune -o ! -type d -print0 |
	LC_ALL=C sort -z | tar --create --mtime=@0 "$@" --null --files-from=-
