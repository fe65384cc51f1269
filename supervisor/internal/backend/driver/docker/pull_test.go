package docker

import (
	"errors"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/jsonstream"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestOnlyAChangeIsProgress(t *testing.T) {
	const mib = 1 << 20
	all := layers{}
	for i, step := range []struct {
		status   string
		progress *jsonstream.Progress
		changed  bool
		want     string
	}{
		{"Pulling fs layer", nil, true, ""},
		{"Downloading", &jsonstream.Progress{Current: mib, Total: 4 * mib}, true, ": 1 MiB of 4 MiB"},
		{"Downloading", &jsonstream.Progress{Current: mib, Total: 4 * mib}, false, ": 1 MiB of 4 MiB"},
		{"Downloading", &jsonstream.Progress{Current: 2 * mib, Total: 4 * mib}, true, ": 2 MiB of 4 MiB"},
		{"Extracting", &jsonstream.Progress{Current: 3, Units: "s"}, true, ": unpacking"},
		{"Extracting", &jsonstream.Progress{Current: 4, Units: "s"}, true, ": unpacking"},
		{"Extracting", &jsonstream.Progress{Current: 3 * mib, Total: 4 * mib}, true, ": unpacked 3 MiB of 4 MiB"},
	} {
		changed := all.add(jsonstream.Message{ID: "layer", Status: step.status, Progress: step.progress})
		if got := all.summary(); changed != step.changed || got != step.want {
			t.Errorf("step %d: got %q and changed %t, want %+v", i, got, changed, step)
		}
	}
}

func TestUntypedRefusalsGetTheirOwnHints(t *testing.T) {
	for said, hint := range map[string]string{
		"unexpected status from HEAD request to http://registry/v2/a/manifests/1: 401 Unauthorized": "docker login",
		"unexpected status from HEAD request to http://registry/v2/a/manifests/1: 403 Forbidden":    "may read it",
		"toomanyrequests: slow down":                                 "limits how often",
		"no matching manifest for linux/amd64 in the manifest list":  "this host's architecture",
		"write /var/lib/docker/tmp/blob: no space left on device":    "make room",
		"tls: failed to verify certificate: x509: unknown authority": "certs.d",
		"dial tcp 127.0.0.1:401: connect: connection refused":        "can reach",
	} {
		if got := proto.ErrorOf(new(Driver).pullFailure("registry/a:1", "registry", errors.New(said))); !strings.Contains(got.Hint, hint) {
			t.Errorf("%s: got the hint %q", said, got.Hint)
		}
	}
}
