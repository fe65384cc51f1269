#!/bin/sh
# Lays out an installation, for `make install` and for every package.
# It runs from the top of the checkout, after `make manuals`.
set -eu

if [ $# -ne 3 ]; then
	echo "usage: $0 PROGRAM_DIR PREFIX DESTINATION" >&2
	exit 2
fi
programs=$1 prefix=$2 to=$3
here=$(dirname "$0")

install -D -m 755 -t "$to/bin" "$programs/bulkhead" "$programs/bulkhead-supervisor" "$programs/bulkhead-agent"

install -D -m 644 "$here/bulkhead.service" "$to/lib/systemd/system/bulkhead.service"
sed -i "s|^ExecStart=/usr/|ExecStart=$prefix/|" "$to/lib/systemd/system/bulkhead.service"
install -D -m 644 "$here/sysusers.conf" "$to/lib/sysusers.d/bulkhead.conf"

install -D -m 644 .build/share/bulkhead.bash "$to/share/bash-completion/completions/bulkhead"
install -D -m 644 .build/share/bulkhead.zsh "$to/share/zsh/site-functions/_bulkhead"
install -D -m 644 .build/share/bulkhead.fish "$to/share/fish/vendor_completions.d/bulkhead.fish"
install -D -m 644 -t "$to/share/man/man1" .build/share/man1/*
install -D -m 644 -t "$to/share/man/man8" "$here"/man/*.8
install -D -m 644 -t "$to/share/doc/bulkhead" LICENSE docs/*.md "$here/config.toml"
install -D -m 644 -t "$to/share/doc/bulkhead/guides" docs/guides/*.md
install -D -m 644 -t "$to/share/doc/bulkhead/guides/task" docs/guides/task/*
