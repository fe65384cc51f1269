package plan

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestARestartHintNeverEmptiesTheWorkspace(t *testing.T) {
	for _, c := range []struct {
		tmpfs      string
		keepsFiles bool
		want       proto.Action
	}{{"/scratch", true, proto.ActionStop}, {proto.Workspace, true, proto.ActionRebuild}, {"/scratch", false, proto.ActionRebuild}} {
		r := Record{Spec: proto.Spec{Tmpfs: []proto.Tmpfs{{Path: c.tmpfs}}}}
		r.policy.KeepsFiles = c.keepsFiles
		if got := r.RestartHint("").Action; got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
