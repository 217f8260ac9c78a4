#!/bin/bash
# Usage: run.sh FUZZER RUNS [SEED FOLDER...]. A short run from a fresh corpus, with a fixed seed.
set -euo pipefail
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT
# By default a failure exits with 77, which meson takes for a skipped test.
"$1" -error_exitcode=1 -seed=1 -runs="$2" -max_len=8192 -timeout=20 -close_fd_mask=2 \
	-verbosity=0 -artifact_prefix="$1-" "$corpus" "${@:3}"
