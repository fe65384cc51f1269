package session

import (
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestStartupFilesAreSourcedOnceInOrder(t *testing.T) {
	got := startupFiles(
		&proto.SessionRequest{Bashrc: true, StartupFiles: []string{"own", "shared"}},
		proto.SessionDefaults{StartupFiles: []string{"shared", "~/.bashrc"}})
	want := []startupFile{{path: "/etc/bash.bashrc", optional: true}, {path: "~/.bashrc"}, {path: "shared"}, {path: "own", own: true}}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
