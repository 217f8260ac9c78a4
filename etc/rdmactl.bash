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

_rdmactl() {
	local word=${COMP_WORDS[COMP_CWORD]} command='' files='' earlier
	for earlier in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ -n $command || $earlier == -* ]] || command=$earlier
		case "$command $earlier" in
		'explain '* | 'doctor -'[sc] | 'doctor --save' | 'doctor --compare') files=yes ;;
		esac
	done
	if [[ -n $files && $word != -* ]]; then
		compopt -o filenames 2> /dev/null
		mapfile -t COMPREPLY < <(compgen -f -- "$word")
		return
	fi
	mapfile -t COMPREPLY < <(compgen -W "$(_rdmactl_words "$1" "$word" "$command" 2> /dev/null)" -- "$word")
}

complete -F _rdmactl rdmactl
