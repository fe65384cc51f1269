#!/bin/sh
set -e

# For a removal dpkg passes "remove" and rpm passes 0. An upgrade leaves the service running.
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl stop bulkhead.service
	fi
	systemctl --quiet disable bulkhead.service || true
	rm -f /etc/bulkhead/.installed
	;;
esac
