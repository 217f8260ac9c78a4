# shellcheck shell=bash
# What each part of ./dev needs from Debian 12, and how it gets there.

declare -A PACKAGES=(
	[build]="gcc libc6-dev meson ninja-build pkg-config python3 libevent-dev libibverbs-dev
		librdmacm-dev ibverbs-providers libjson-c-dev libsmartcols-dev uthash-dev libcmocka-dev
		libnl-3-dev libnl-route-3-dev libinih-dev libsystemd-dev libxxhash-dev libicu-dev
		libssl-dev
		libpcre2-dev scdoc bzip2 lz4 xz-utils zstd"
	[format]="clang-format"
	[lint]="clang-format clang-tidy flake8 shellcheck git"
	# The guests run this machine's own programs. A package that would add a service or replace
	# another belongs in tests/lab/harness/programs.py instead, which unpacks it.
	[guests]="qemu-system-x86 cpio kmod iproute2 libnftables1 netbase python3-jsonschema
		ibverbs-utils"
	[lab]="python3-pytest rdmacm-utils perftest mount libedit2"
	[bench]="valgrind perftest rdmacm-utils libfabric-bin python3-jsonschema"
	[instructions]="valgrind python3-pytest"
	[fuzz]="clang libclang-rt-dev"
	[abi]="abigail-tools"
	[package]="build-essential debhelper"
	[long]="git lintian rpm libfabric-bin"
	[fresh]="debootstrap debian-archive-keyring mount"
)

on_debian_12() {
	grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo > /dev/null; then
		sudo "$@"
	else
		echo "dev: there is no sudo here. As root, run: $*" >&2
		return 1
	fi
}

apt_as_root() {
	# SYSTEMD_OFFLINE keeps the packages' scripts from starting anything.
	as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
		apt-get -q -o DPkg::Lock::Timeout=120 "$@"
}

# One unreachable source fails the update, but need not be one that we install from.
update_package_lists() {
	[[ -z ${lists_updated:-} ]] || return 0
	lists_updated=yes
	apt_as_root update || echo "dev: apt-get update failed; trying the lists as they are" >&2
}

# Usage: need GROUP...
need() {
	local group package wanted=() missing=()
	for group; do
		for package in ${PACKAGES[$group]}; do
			[[ " ${wanted[*]} " == *" $package "* ]] || wanted+=("$package")
		done
	done
	if ! on_debian_12; then
		echo "dev: this is not Debian 12, so nothing is installed. You need the equivalents of:"
		echo "${wanted[*]}" | fold -s -w 76 | sed 's/^/  /'
		return
	fi
	for package in "${wanted[@]}"; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
			missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0
	logged install "Installing ${missing[*]}" install_packages "${missing[@]}"
}

install_packages() {
	update_package_lists
	# Where a package conflicts with one of the user's, apt stops instead of removing that one.
	apt_as_root install -y --no-install-recommends --no-remove "$@"
}

fill_lab_cache() {
	# Debian withdraws old versions, so lists that are a few weeks old lead nowhere.
	"$@" || { update_package_lists && "$@"; }
}

# Usage: need_lab SERIES [--minimal]
need_lab() {
	local tool=(env PYTHONPATH=tests/lab "$PYTHON" -m harness "$@")
	if ! on_debian_12 || [[ $(uname -m) != x86_64 ]]; then
		echo "dev: the lab needs Debian 12 on x86-64, for its kernels and its programs." >&2
		echo "  A container or a virtual machine will do." >&2
		return 1
	fi
	"${tool[@]}" --check ||
		logged unpack "Unpacking Linux $1 and programs for the guests" fill_lab_cache "${tool[@]}"
}
