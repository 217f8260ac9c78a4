#!/bin/bash
# Usage: released.sh build|source
# Provides the last release, which tests/lab/test_released.py runs against this tree.
#
#   build   builds its rdmad, rdmactl and library, once, and prints the path of a tar file of them
#   source  writes a tar file of its source. Unpacked at the top of a copy of this tree that has
#           no git history, it lets `build` work there.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."

# The commit of the last release. This is the only line to change after the next one.
RELEASE=5c944092c6a963276f9a76821af157740bb1a3d1

folder=build-released/$RELEASE

write_source() {
	if [[ -d $folder/source ]]; then
		tar --create "$folder/source"
	elif git cat-file -e "$RELEASE^{commit}"; then
		git archive --prefix="$folder/source/" "$RELEASE"
	else
		cat >&2 <<-MESSAGE
			dev: cannot get the last release's source: git does not find commit $RELEASE here.
			  In a shallow clone, run: git fetch --unshallow
			  In a tree without git history, run this in a full clone:
			    tools/released.sh source | tar --extract --directory ${PWD@Q}
		MESSAGE
		return 1
	fi
}

# Each result is moved into place when it is complete, so an interrupted run can be repeated.
build() {
	local work=$folder/work
	rm -rf "$work" && mkdir -p "$work"
	if [[ ! -d $folder/source ]]; then
		write_source > "$work/source.tar"
		tar --extract --no-same-owner --file "$work/source.tar" --directory "$work"
		mv "$work/$folder/source" "$folder"
	fi
	meson setup "$work/build" "$folder/source" -Ddebug=false -Dman=disabled
	ninja -C "$work/build" daemon/rdmad cli/rdmactl
	cp --dereference "$work"/build/{daemon/rdmad,cli/rdmactl,lib/librdmaclient.so.1} "$work"
	tar --create --file "$work/programs.tar" --directory "$work" --mode=755 \
		rdmad rdmactl librdmaclient.so.1
	mv "$work/programs.tar" "$folder"
	rm -rf "$work"
}

case ${*:-} in
build)
	[[ -f $folder/programs.tar ]] || build >&2
	echo "$folder/programs.tar"
	;;
source) write_source ;;
*)
	echo "Usage: tools/released.sh build|source" >&2
	exit 2
	;;
esac
