#!/bin/bash
# Usage: abi.sh check|refresh BUILD_FOLDER
# The baseline holds what a program can see of the library: the symbols, their versions, and the
# types of the public header. Opaque types are left out, so their insides may change.
set -euo pipefail
baseline=lib/rdmaclient.abi
present=$2/rdmaclient.abi

abidw --headers-dir lib/include --drop-private-types --drop-undefined-syms --no-architecture \
	--no-corpus-path --no-comp-dir-path --no-show-locs --no-elf-needed --type-id-style hash \
	--out-file "$present" "$2/lib/librdmaclient.so"
if [[ $1 == refresh ]]; then
	cp "$present" "$baseline"
	exit
fi

# abidiff's status is a set of bits: 4 for any change, and 8 as well for one that it knows to break.
abidiff --harmless --leaf-changes-only --suppressions tools/abi.suppressions \
	"$baseline" "$present" || {
	echo "The ABI differs from $baseline. If it only adds to it, run: ./dev abi-refresh" >&2
	exit 1
}
