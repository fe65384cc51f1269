# Makes a git repository, a Python package and a Debian package in /tmp/site, as a mirror would serve them.
set -eu
mkdir -p /tmp/site/simple/greeting /tmp/site/debian /tmp/deb/DEBIAN /tmp/wheel/greeting-1.0.dist-info
cd /tmp/site
echo hello > hello

git clone --quiet --bare /testbed repository.git
git -C repository.git update-server-info

cd /tmp/wheel
echo 'TEXT = "hello"' > greeting.py
printf 'Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n' > greeting-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > greeting-1.0.dist-info/WHEEL
touch greeting-1.0.dist-info/RECORD
python3 -m zipfile -c /tmp/site/simple/greeting/greeting-1.0-py3-none-any.whl ./*

cd /tmp/site/debian
printf 'Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: none\n' | tee /tmp/deb/DEBIAN/control > Packages
dpkg-deb --build /tmp/deb greeting.deb > /dev/null
printf 'Filename: ./greeting.deb\nSize: %s\nSHA256: %s\n' "$(stat -c %s greeting.deb)" "$(sha256sum < greeting.deb | cut -d' ' -f1)" >> Packages
