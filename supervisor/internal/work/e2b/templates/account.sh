# Make an account unless it exists.
# This edits the files itself, because images differ in the tools that they have for it.
set -e
name=$1 PATH=$PATH:/usr/bin:/bin
has() {
	while IFS=: read -r entry _ number _ || [ -n "$entry" ]; do
		if [ "$entry" = "$2" ] || [ "$number" = "$2" ]; then return 0; fi
	done < "$1"
	return 1
}
append() { [ -z "$(tail -c 1 "$1")" ] || echo >> "$1"; echo "$2" >> "$1"; }
: >> /etc/passwd >> /etc/group

# Debian's /etc/profile replaces PATH, which would lose the image's and the caller's in each login shell.
[ -d /etc/profile.d ] || mkdir /etc/profile.d
[ -e /etc/profile.d/00-e2b-path.sh ] || printf '%s\n' '# A login shell keeps the PATH that it was started with.' \
	'if [ -n "${BASH_VERSION-}" ] && [ -r /proc/$$/environ ]; then' \
	'	while IFS= read -r -d "" e2b_entry; do case $e2b_entry in PATH=*) PATH=${e2b_entry#PATH=} ;; esac; done < /proc/$$/environ' \
	'	unset e2b_entry' 'fi' > /etc/profile.d/00-e2b-path.sh

if ! has /etc/passwd "$name"; then
	id=1000
	while has /etc/passwd $id || has /etc/group $id; do id=$((id + 1)); done
	if has /etc/group "$name"; then gid=$number; else gid=$id; append /etc/group "$name:x:$gid:"; fi
	home=/home/$name shell=/bin/bash
	[ -x $shell ] || shell=/bin/sh
	mkdir -p "$home"
	for file in /etc/skel/.[!.]* /etc/skel/*; do
		[ ! -e "$file" ] || [ -e "$home/${file##*/}" ] || cp -a "$file" "$home"
	done
	chown -hR "$id:$gid" "$home"
	[ ! -f /etc/shadow ] || has /etc/shadow "$name" || append /etc/shadow "$name:*:::::::"
	append /etc/passwd "$name:x:$id:$gid::$home:$shell"
fi

if [ "$name" = user ] && [ ! -e /etc/sudoers.d/e2b ]; then
	[ -d /etc/sudoers.d ] || mkdir /etc/sudoers.d
	umask 337
	echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/e2b
fi
