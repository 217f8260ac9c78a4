# shellcheck shell=bash
# How ./dev shows its steps, and counts their results.

LOGS=build-logs

step() {
	echo "==> $*"
}

# Usage: logged NAME TEXT COMMAND...
# Shows one line. The command's output goes to a file, whose end is shown if the command fails.
logged() {
	local log=$LOGS/$1.log
	step "$2 (log: $log)"
	mkdir -p "$LOGS" || return
	"${@:3}" > "$log" 2>&1 && return
	tail -n 40 "$log" >&2
	echo "dev: that step failed. Its whole output is in $log" >&2
	return 1
}

# The results are in a file, a line for each part, since parts can run side by side.
begin_counting() {
	results=$(mktemp) || exit
	trap 'rm -f "$results"' EXIT
}

# Usage: record PART STATUS PASSED FAILED. A part that crashed or ran nothing has failed.
record() {
	local part=$1 status=$2 good=$3 bad=$4
	if ((bad == 0 && (status != 0 || good == 0))); then
		((status != 0)) || echo "dev: $part ran no test" >&2
		bad=1
	fi
	echo "$good $bad $part" >> "$results"
}

# Usage: count_one PART COMMAND...
count_one() {
	step "$1"
	if "${@:2}"; then record "$1" 0 1 0; else record "$1" 1 0 1; fi
}

# Usage: count_log PART meson|pytest LOG COMMAND...
count_log() {
	local part=$1 format=$2 log=$3 status good=0 bad=0
	rm -f "$log"
	"${@:4}"
	status=$?
	if [[ -f $log ]]; then
		read -r good bad < <("$PYTHON" tools/count_results.py "$format" "$log")
	fi
	record "$part" "$status" "${good:-0}" "${bad:-0}"
}

summarize() {
	local passed=0 failed=0 failures="" good bad part
	while read -r good bad part; do
		passed=$((passed + good))
		failed=$((failed + bad))
		((bad == 0)) || failures+="${failures:+, }$part"
	done < "$results"
	((failed == 0)) || echo "Failures in: $failures"
	echo "$passed passed, $failed failed"
	((failed == 0))
}

# Usage: side_by_side FIRST SECOND
# SECOND runs on what CPU time FIRST leaves idle, and its output is shown when both have ended.
side_by_side() {
	local log=$LOGS/$2.log
	mkdir -p "$LOGS"
	# Unlike a background job, each half of a pipeline gets the user's Ctrl-C.
	{ renice -n 19 -p "$BASHPID" > /dev/null; "$2"; } > "$log" 2>&1 | "$1"
	local statuses=("${PIPESTATUS[@]}")
	cat "$log"
	((statuses[0] == 0 && statuses[1] == 0)) || record "$1 or $2" 1 0 1
}
