# Move uploaded files into place.
set -e
unpacked=$1 source=$1/$2 target=$3 owner=$4 mode=$5
is_dir() { [ -d "$1" ] && [ ! -L "$1" ]; }

# A directory that exists is merged into, through a link too, and keeps its owner and mode.
merge() {
	for from in "$1"/* "$1"/.[!.]* "$1"/..?*; do
		[ -e "$from" ] || [ -L "$from" ] || continue
		to=$2/${from##*/}
		if is_dir "$from" && [ -d "$to" ]; then merge "$from" "$to"; else rm -f "$to"; mv "$from" "$to"; fi
	done
}

[ -e "$source" ] || [ -L "$source" ] || { echo "the upload does not hold $2" >&2; exit 1; }
case $owner in *:*) ;; *) owner=$owner:$(id -g "$owner" 2> /dev/null || echo "$owner") ;; esac
chown -hR "$owner" "$source"
[ -z "$mode" ] || [ -L "$source" ] || chmod -R "$mode" "$source"
if is_dir "$source"; then
	[ -d "$target" ] || { mkdir -p "$target"; chown "$owner" "$target"; }
	merge "$source" "$target"
else
	mkdir -p "${target%/*}/"
	mv -f "$source" "$target"
fi
rm -rf "$unpacked"
