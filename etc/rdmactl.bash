# shellcheck shell=bash
# Bash completion for rdmactl. Commands and options are taken from its own help.

_rdmactl_words() {
	local program=$1 word=$2 command=$3
	if [[ -z $command ]]; then
		"$program" --help | sed -n 's/^  \([a-z][a-z]*\)  .*/\1/p'
		echo --help --version
	elif [[ $word == -* ]]; then
		"$program" "$command" --help | grep -oE -- '--[a-z][a-z-]*' | sort -u
		echo --help
	else
		case $command in
		show | reconnect) "$program" status --json | sed -n 's/^ *"id": "\(.\{8\}\).*/\1/p' ;;
		devices | drain) "$program" devices --json | sed -n 's/^ *"name": "\([[:alnum:]_.-]*\)".*/\1/p' ;;
		ping | doctor | pipe) compgen -A hostname ;;
		esac
	fi
}

# Prints the index in COMP_WORDS of the program of `rdmactl run`, unless it is after the cursor.
_rdmactl_program_index() {
	local i
	for ((i = 1; i < COMP_CWORD; i++)); do
		[[ ${COMP_WORDS[i]} != run ]] || break
	done
	for ((i++; i <= COMP_CWORD; i++)); do
		case ${COMP_WORDS[i]} in
		--)
			((i == COMP_CWORD)) || echo $((i + 1))
			return
			;;
		-g | --give-up) if [[ ${COMP_WORDS[i + 1]-} == = ]]; then ((i += 2)); else ((i++)); fi ;;
		-*) ;;
		*) echo "$i" && return ;;
		esac
	done
}

# Usage: _rdmactl_program INDEX. Uses the program's own completion if bash-completion is loaded.
_rdmactl_program() {
	local kind=file
	if declare -F _command_offset > /dev/null; then
		_command_offset "$1"
		return
	fi
	(($1 < COMP_CWORD)) || kind='command'
	compopt -o filenames 2> /dev/null
	mapfile -t COMPREPLY < <(compgen -A "$kind" -- "${COMP_WORDS[COMP_CWORD]}")
}

_rdmactl() {
	local word=${COMP_WORDS[COMP_CWORD]} command='' files='' earlier index
	for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ -n $command || $earlier == -* ]] || command=$earlier
		case "$command $earlier" in
		'explain '* | 'doctor -'[sc] | 'doctor --save' | 'doctor --compare') files=yes ;;
		esac
	done
	if [[ $command == run ]] && index=$(_rdmactl_program_index) && [[ -n $index ]]; then
		_rdmactl_program "$index"
		return
	fi
	if [[ -n $files && $word != -* ]]; then
		compopt -o filenames 2> /dev/null
		mapfile -t COMPREPLY < <(compgen -f -- "$word")
		return
	fi
	mapfile -t COMPREPLY < <(compgen -W "$(_rdmactl_words "$1" "$word" "$command" 2> /dev/null)" -- "$word")
}

complete -F _rdmactl rdmactl
