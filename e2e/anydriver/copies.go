package anydriver

import (
	"bytes"
	"io"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// copies takes what plain archives lose through a restore and a rebuild.
func copies(t *testing.T, box *harness.Sandbox) {
	const (
		look = `for dir in /workspace/odd /srv/kept; do cd $dir; stat -c '%n %F %u:%g %h %b' holes pipe; readlink link; ls | xargs; done`
		each = "holes regular file 7:8 2 0\npipe fifo 0:0 1 0\n../../usr/bin/python3\nhard holes link pipe\n"
	)
	box.Sh(t, `set -e; for dir in /workspace/odd /srv/kept; do mkdir -p $dir; cd $dir
		truncate -s 200M holes; chown 7:8 holes; ln holes hard; mkfifo pipe; ln -s ../../usr/bin/python3 link; done`)
	backup := harness.Must(box.Backup(harness.Context(t)))(t)
	saved := harness.Must(io.ReadAll(backup))(t)
	harness.Check(t, backup.Close())

	box.Sh(t, "cd /workspace/odd; rm pipe holes; mkdir pipe extra")
	harness.Check(t, box.RestoreExact(harness.Context(t), bytes.NewReader(saved)))
	harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Keep: []string{"/srv/kept"}}))(t)
	want(t, box.Sh(t, look), each+each)
}
