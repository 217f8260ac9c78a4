#!/bin/bash
# Usage: seeds.sh PROGRAM COUNT FIRST
# Runs a simulation on COUNT seeds from FIRST, in batches on every core. A failure ends its batch.
set -euo pipefail
program=$1 count=$2 first=$3
BATCH=2000

run_batch() {
	local output
	output=$("$1" --seed "$2" --count "$3" 2>&1) && return
	printf '%s\n' "$1 --seed $2 --count $3 failed:" "$(tail -n 20 <<< "$output")"
	return 1
}
export -f run_batch

for ((begun = 0; begun < count; begun += BATCH)); do
	echo $((first + begun)) $((count - begun < BATCH ? count - begun : BATCH))
done | xargs -n 2 -P "$(nproc)" bash -c 'run_batch "$@"' bash "$program"
