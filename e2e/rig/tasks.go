package rig

// taskPackages are what the images of coding benchmarks have beyond Python.
const taskPackages = pythonPackages + ",attr,jq,sudo,tmux"

// taskSystem is the base of the images that are shaped like a benchmark's.
var taskSystem = Image{base: "debian-task", files: func(r *Rig) (string, error) { return r.Bootstrap(suite, taskPackages) }}

// addDev makes the user dev, who may use sudo with no password.
const addDev = `useradd --create-home --shell /bin/bash --uid 1000 dev
echo 'dev ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/dev
`

// Images shaped like those of coding benchmarks. Both have [Debian]'s tools, sudo, jq, tmux, getfattr and the user dev.
var (
	// SWEBench runs as root in /testbed, a git repository whose test fails. Only /root/.bashrc puts python on the PATH.
	SWEBench = taskSystem.With(Variant{
		WorkingDir: "/testbed",
		Cmd:        []string{"/bin/bash"},
		Run: addDev + `python3 -m venv --without-pip /opt/env
echo '. /opt/env/bin/activate' >> /root/.bashrc
cd /testbed
cat > stats.py <<'EOF'
def median(values):
    ordered = sorted(values)
    return ordered[len(ordered) // 2]
EOF
cat > test_stats.py <<'EOF'
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
EOF
echo __pycache__ > .gitignore
git config --global user.name task
git config --global user.email task@example.com
git init --quiet --initial-branch main
git add .
git commit --quiet --message 'Add median'`,
	})

	// TerminalBench runs as dev in /app. Its ENTRYPOINT makes /tmp/ready, serves /app on port 8000 and then runs
	// its CMD. Its HEALTHCHECK asks that server.
	TerminalBench = taskSystem.With(Variant{
		User:        "dev",
		WorkingDir:  "/app",
		Entrypoint:  []string{"/usr/local/bin/start-service"},
		Cmd:         []string{"sleep", "infinity"},
		Healthcheck: &Healthcheck{Test: []string{"CMD", "curl", "--fail", "--silent", "http://127.0.0.1:8000/task.txt"}},
		Files: map[string]string{"/usr/local/bin/start-service": `#!/bin/sh
touch /tmp/ready
python3 -m http.server --bind 127.0.0.1 --directory /app 8000 &
exec "$@"
`},
		Run: addDev + `echo 'Count the words of this file.' > /app/task.txt
chown -R dev:dev /app`,
	})
)
