#!/bin/bash
# Usage: fresh.sh [--as root|user] [COMMAND...]
# Runs the README's first commands, or those given, in a minimal Debian 12: as root, and then in
# another such root as an ordinary user with sudo.
#
# Everything that mounts or starts a process runs in a mount and PID namespace of its own, which
# the kernel empties when its first process ends. The roots are deleted from outside of it, where
# nothing was ever mounted on them.
set -uo pipefail
script=$(readlink -f "$0")
cd "$(dirname "$script")/.." || exit
export PATH=$PATH:/usr/sbin:/sbin

SUITE=bookworm
declare -A HOMES=([root]=/root [user]=/home/user)

# shellcheck source=tools/steps.sh
source tools/steps.sh

# The host's apt

# Debian's own archives, as lines of sources.list. The host's other sources are left out.
apt_sources() {
	local uri release
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI) $(CODENAME)' 'Origin: Debian' 'Component: main' \
		'Identifier: Packages' | sort -u -k 2 | while read -r uri release; do
		if [[ $uri == mirror+file:* ]]; then # Debian's cloud images keep the mirror in a file.
			uri=${uri#mirror+file:}
			uri=$(awk '/^[a-z]/ { print $1; exit }' "${uri%/}")
		fi
		[[ $release != "$SUITE" && $release != "$SUITE"-@(updates|security) ]] ||
			echo "deb $uri $release main"
	done
}

# How the host reaches them. Its hooks are left out: they name programs that a bare root lacks.
apt_settings() {
	[[ -z ${http_proxy:-} ]] || echo "Acquire::http::Proxy \"$http_proxy\";"
	[[ -z ${https_proxy:-} ]] || echo "Acquire::https::Proxy \"$https_proxy\";"
	apt-config dump | sed -nE '/^Acquire::(https?::|Check-|ForceIPv|Retries)/Ip'
}

# Inside a namespace

bootstrap() {
	local root=$1 mirror proxy=${http_proxy:-} secure_proxy=${https_proxy:-}
	mirror=$(apt_sources | awk -v suite="$SUITE" '$3 == suite { print $2 }')
	eval "$(apt-config shell proxy Acquire::http::Proxy secure_proxy Acquire::https::Proxy)"
	mount_root "$root" &&
		http_proxy=$proxy https_proxy=${secure_proxy:-$proxy} \
			debootstrap --variant=minbase "$SUITE" "$root" "$mirror" &&
		apt_sources > "$root/etc/apt/sources.list" &&
		apt_settings > "$root/etc/apt/apt.conf.d/50host" &&
		echo force-unsafe-io > "$root/etc/dpkg/dpkg.cfg.d/disposable" &&
		cp --dereference /etc/hosts /etc/resolv.conf "$root/etc" &&
		rm -f "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*_*
}

# The folder may be on a file system that forbids sudo, programs or devices.
mount_root() {
	mkdir -p "$1" && mount --bind "$1" "$1" && mount -o remount,bind,suid,exec,dev "$1"
}

mount_system() {
	local root=$1 device
	mount_root "$root" && mount -t proc proc "$root/proc" &&
		mount -t sysfs -o ro sysfs "$root/sys" &&
		mount -t tmpfs -o mode=755 tmpfs "$root/dev" && mkdir "$root"/dev/{pts,shm} &&
		mount -t devpts -o ptmxmode=666 devpts "$root/dev/pts" &&
		mount -t tmpfs tmpfs "$root/dev/shm" &&
		ln -s pts/ptmx /proc/self/fd "$root/dev" && ln -s fd/0 "$root/dev/stdin" &&
		ln -s fd/1 "$root/dev/stdout" && ln -s fd/2 "$root/dev/stderr" || return
	for device in /dev/{null,zero,full,random,urandom,tty,kvm}; do
		[[ -e $device ]] || continue
		touch "$root$device" && mount --bind "$device" "$root$device" || return
	done
}

# Usage: run_as ROOT USER COMMAND, with a login's environment and none of the host's.
run_as() {
	mount_system "$1" &&
		env -i "$(command -v chroot)" "$1" /sbin/runuser --login "$2" --command "$3"
}

# Outside

# Usage: isolated FUNCTION ARGUMENT...
isolated() {
	# It is a background job so that a signal interrupts the wait. If this script is killed
	# outright, --pdeathsig and --kill-child still end the namespace.
	setpriv --pdeathsig KILL env --default-signal=INT,QUIT \
		unshare --mount --propagation private --pid --fork --kill-child --mount-proc \
		"$script" --inside "$@" &
	namespace=$!
	wait "$namespace"
	local status=$?
	namespace=
	return "$status"
}

clean_up() {
	local first
	trap '' INT TERM HUP
	if [[ -n $namespace ]]; then
		# unshare returns only when its child has gone, and that is the last process to go.
		read -r first 2> /dev/null < "/proc/$namespace/task/$namespace/children"
		kill -KILL "${first:-$namespace}" 2> /dev/null
		wait "$namespace"
	fi
	rm -rf --one-file-system "$work"
	# Files of root's in the checkout would be in its owner's way.
	chown -R --reference=. "$LOGS"
}

# Usage: prepare ROOT USER. Makes a bare root with that user, who has a copy of this tree.
prepare() {
	local root=$1 user=$2 checkout=${HOMES[$2]}/rdmad
	cp -a "$work/bare" "$root" || return
	if [[ $user != root ]]; then
		isolated run_as "$root" root "apt-get update &&
			apt-get install -y --no-install-recommends sudo &&
			rm /var/lib/apt/lists/*_* && useradd --create-home --shell /bin/bash $user &&
			echo '$user ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/$user" || return
	fi
	mkdir "$root$checkout" &&
		tools/archive.sh | tar --extract --touch --directory "$root$checkout" || return
	# The copy has no git history, so it gets the last release's source from here. If that is
	# missing here too, only the release test fails, and it says what to do.
	tools/released.sh source | tar --extract --directory "$root$checkout"
	chroot "$root" chown -R "$user:" "$checkout"
}

readme_commands() {
	sed -nE '/^## Try it/,/^## / s,^(\./dev [^#]*[^# ]).*,\1,p' README.md
}

usage_error() {
	echo "dev: fresh: $1. Usage: ./dev fresh [--as root|user] [COMMAND...]" >&2
	exit 2
}

main() {
	local users=(root user) commands user command
	((EUID == 0)) || exec sudo env http_proxy="${http_proxy:-}" https_proxy="${https_proxy:-}" \
		TMPDIR="${TMPDIR:-}" "$script" "$@"
	if [[ ${1:-} == --as ]]; then
		[[ ${2:-} == @(root|user) ]] || usage_error "--as takes root or user"
		users=("$2")
		shift 2
	fi
	[[ ${1:-} != -* ]] || usage_error "there is no option $1"
	commands=("$@")
	(($# > 0)) || mapfile -t commands < <(readme_commands)
	((${#commands[@]} > 0)) || usage_error "README.md has no command under 'Try it'"
	[[ $(apt_sources) == *" $SUITE main"* ]] || apt-get -qq update
	if [[ $(apt_sources) != *" $SUITE main"* ]]; then
		echo "dev: fresh: this machine's apt has no source for Debian 12 ($SUITE, main)" >&2
		return 1
	fi

	namespace=
	work=$(mktemp -d "${TMPDIR:-/var/tmp}/rdmad-fresh.XXXXXX") || return
	trap clean_up EXIT
	trap 'exit 130' INT TERM HUP
	umask 022
	results=$work/results

	logged fresh-bootstrap "Making a minimal Debian 12" isolated bootstrap "$work/bare" || return
	for user in "${users[@]}"; do
		logged "fresh-$user" "Preparing a root for $user" prepare "$work/$user" "$user" || return
		for command in "${commands[@]}"; do
			count_one "$command as $user" isolated run_as "$work/$user" "$user" "cd rdmad && $command"
		done
		rm -rf --one-file-system "${work:?}/$user"
	done
	summarize
}

if [[ ${1:-} == --inside ]] && (($$ == 1)); then
	"${@:2}"
else
	main "$@"
fi
