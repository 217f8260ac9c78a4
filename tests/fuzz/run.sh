#!/bin/bash
# Usage: run.sh FUZZER RUNS [SEED FOLDER...]. A short run from a fresh corpus, with a fixed seed.
set -euo pipefail
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT
"$1" -seed=1 -runs="$2" -max_len=8192 -timeout=20 -close_fd_mask=2 -verbosity=0 \
	-artifact_prefix="$1-" "$corpus" "${@:3}"
