#!/bin/sh
# Makes a Debian root file system from Debian's packages, with no image registry.
#
#   images/base.sh base.tar bookworm python3,git
#   docker import base.tar my-base
#
# DEBIAN_MIRROR replaces mmdebstrap's choice of mirror. It may name a sources file.
set -eu

if [ $# -ne 3 ]; then
	echo "usage: $0 OUT.tar SUITE PACKAGE[,PACKAGE...]" >&2
	exit 2
fi

set -- mmdebstrap --variant=minbase --format=tar --include="$3" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	"$2" "$1" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}

# As root, mmdebstrap mounts /proc and /dev. In namespaces of its own, an
# interrupted run leaves neither a mount nor a process behind.
if [ "$(id -u)" -eq 0 ]; then
	set -- unshare --mount --pid --fork --kill-child --mount-proc "$@"
fi
exec "$@"
