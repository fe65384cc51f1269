package spec

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestPrepareFillsInDefaults(t *testing.T) {
	got, err := Prepare(
		proto.Spec{Name: " box\n", Image: "debian ", Limits: proto.Limits{PIDs: 64}, Tmpfs: []proto.Tmpfs{{Path: "/workspace/", Size: 1}}},
		Defaults{Limits: proto.Limits{Memory: 1 << 30, PIDs: 1024}, Network: "none"})
	want := proto.Spec{
		Name: "box", Image: "debian", Limits: proto.Limits{Memory: 1 << 30, PIDs: 64}, Tmpfs: []proto.Tmpfs{{Path: "/workspace", Size: 1}},
		Network: "none", Storage: proto.StorageEphemeral, Recover: proto.RecoverAuto, Pull: proto.PullMissing, OnExpiry: proto.ExpiryStop,
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestPrepareFollowsTheWorkspace(t *testing.T) {
	for _, c := range []struct {
		given, fallback, tmpfs string
		want                   string
	}{
		{"", "", "/tmp", "/workspace persistent"},
		{" /testbed/ ", "workdir", "/workspace", "/testbed persistent"},
		{"WORKDIR", "", "/tmp", "workdir persistent"},
		{"", "/app", "/app/", "/app ephemeral"},
	} {
		s, err := Prepare(proto.Spec{Name: "box", Image: "debian", Workspace: c.given, Tmpfs: []proto.Tmpfs{{Path: c.tmpfs, Size: 1}}}, Defaults{Workspace: c.fallback})
		if got := s.WorkspacePath() + " " + string(s.Storage); got != c.want || err != nil {
			t.Errorf("%+v gave %q, %v", c, got, err)
		}
	}
}

func TestPrepareRefusesWithANextStep(t *testing.T) {
	for name, spoil := range map[string]func(*proto.Spec){
		"no name":               func(s *proto.Spec) { s.Name = "" },
		"a path as name":        func(s *proto.Spec) { s.Name = "../box" },
		"a long name":           func(s *proto.Spec) { s.Name = strings.Repeat("a", 64) },
		"a backup's name":       func(s *proto.Spec) { s.Name = "box-backup-17" },
		"an id as name":         func(s *proto.Spec) { s.Name = "sb-0123456789abcdef" },
		"no image":              func(s *proto.Spec) { s.Image = " " },
		"memory in bytes":       func(s *proto.Spec) { s.Limits.Memory = 512 },
		"negative pids":         func(s *proto.Spec) { s.Limits.PIDs = -1 },
		"negative cpus":         func(s *proto.Spec) { s.Limits.CPUs = -1 },
		"disk in bytes":         func(s *proto.Spec) { s.Limits.Disk = 10 },
		"unknown storage":       func(s *proto.Spec) { s.Storage = "forever" },
		"a relative mount":      func(s *proto.Spec) { s.Mounts = []proto.Mount{{Source: "data", Target: "/data"}} },
		"an unsized tmpfs":      func(s *proto.Spec) { s.Tmpfs = []proto.Tmpfs{{Path: "/data"}} },
		"NUL in a value":        func(s *proto.Spec) { s.Env = map[string]string{"KEY": "secret\x00"} },
		"the agent's token":     func(s *proto.Spec) { s.Env = map[string]string{"BULKHEAD_TOKEN": "secret"} },
		"one of our labels":     func(s *proto.Spec) { s.Labels = map[string]string{"bulkhead.sandbox": "other"} },
		"a relative workspace":  func(s *proto.Spec) { s.Workspace = "testbed" },
		"the root as workspace": func(s *proto.Spec) { s.Workspace = "/testbed/.." },
		"a system workspace":    func(s *proto.Spec) { s.Workspace = "//etc/" },
		"shm in bytes":          func(s *proto.Spec) { s.Limits.Shm = 512 },
		"half a user":           func(s *proto.Spec) { s.User = "1000:" },
		"a negative TTL":        func(s *proto.Spec) { s.TTL = -1 },
	} {
		s := proto.Spec{Name: "box", Image: "debian"}
		spoil(&s)
		_, err := Prepare(s, Defaults{})
		if !errors.Is(err, proto.CodeInvalidRequest) || proto.ErrorOf(err).Hint == "" || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
