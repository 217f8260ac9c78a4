#!/bin/bash
# Usage: build_packages.sh FOLDER
# Builds the Debian packages in FOLDER from a copy of this tree, unless they are up to date.
set -euo pipefail
folder=$(readlink -m "$1")
cd "$(dirname "$(readlink -f "$0")")/.."

sum=$(tools/archive.sh --exclude=./tests | sha256sum)
if ! grep -qsxF "$sum" "$folder/sources.sum"; then
	rm -rf "$folder/rdmad" "$folder"/*.{deb,changes,buildinfo,sum}
	mkdir -p "$folder/rdmad"
	tools/archive.sh | tar --extract --touch --no-same-owner --directory "$folder/rdmad"
	(cd "$folder/rdmad" && dpkg-buildpackage --build=binary --no-sign)
	echo "$sum" > "$folder/sources.sum"
fi
ls "$folder"/*.deb
