# Make a directory, and give a user each part of its path that is new.
set -e
dir=$1 owner=$2 first=
while [ ! -d "$dir/" ]; do first=$dir; dir=${dir%/*}; done
[ -n "$first" ] || exit 0
mkdir -p "$1"
case $owner in *:*) ;; *) owner=$owner:$(id -g "$owner" 2> /dev/null || echo "$owner") ;; esac
chown -R "$owner" "$first"
