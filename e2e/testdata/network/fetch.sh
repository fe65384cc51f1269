# Fetches with one tool from the site at a URL: fetch.sh TOOL URL. /tmp/ca.pem is the site's certificate.
set -eu
cd "$(mktemp -d)"
chmod 777 .
case $1 in
curl) curl --silent --show-error --fail --cacert /tmp/ca.pem "$2/hello" | grep -q hello ;;
git) git -c http.sslCAInfo=/tmp/ca.pem clone --quiet "$2/repository.git" . && test -f stats.py ;;
pip)
	python3 "$(echo /usr/share/python-wheels/pip-*.whl)/pip" install --quiet --no-cache-dir --retries 0 --target . --cert /tmp/ca.pem \
		$(case $2 in http:*) echo --trusted-host "${2#http://}" ;; esac) --index-url "$2/simple" greeting
	test -f greeting.py
	;;
apt)
	echo "deb [trusted=yes] $2/debian ./" > sources.list
	mkdir -p lists/partial
	set -- -qq -o Acquire::Retries=0 -o Acquire::https::CaInfo=/tmp/ca.pem -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::State::Lists=$PWD/lists"
	apt-get "$@" update --error-on=any
	apt-get "$@" download greeting
	test -f greeting_1.0_all.deb
	;;
esac
