#!/bin/sh
set -e

systemd-sysusers bulkhead.conf

# The mark lasts from installation to removal, so an upgrade keeps the operator's
# choice to disable or stop the service.
mark=/etc/bulkhead/.installed
if [ -e "$mark" ]; then
	action=try-restart
else
	action=start
	systemctl --quiet enable bulkhead.service || true
	touch "$mark"
fi

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload
	systemctl "$action" bulkhead.service || echo "The bulkhead service did not start. See: journalctl -u bulkhead" >&2
fi
