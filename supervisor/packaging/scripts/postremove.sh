#!/bin/sh
set -e

# Sandboxes, their workspaces, /var/lib/bulkhead and its owner stay, even on a purge.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
