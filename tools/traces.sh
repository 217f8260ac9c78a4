#!/bin/bash
# Usage: traces.sh BUILD FOLDER
# Writes each simulation's trace for fixed seeds into FOLDER. A trace has every message, event and
# completion with its simulated time, and none of the product's sentences. So a change that is meant
# to keep the behaviour must keep the traces.
set -euo pipefail
build=$1 folder=$2

mkdir -p "$folder"
for program in "$build"/tests/sim/{,library/}sim-*; do
	[[ -f $program ]] || continue
	name=${program##*/}
	case $name in
	sim-raw) count=600 ;;
	sim-plain) count=300 ;;
	sim-managed | sim-adopted) count=200 ;;
	sim-moves | sim-opening | sim-devices) count=4 ;;
	*) count=1 ;;
	esac
	"$program" --count "$count" --verbose > "$folder/$name"
done
