package sim

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

func TestAReplayOutlastsTheOriginalsDeadlinesAndStillExpires(t *testing.T) {
	scripted(t, func(s *script) {
		minute := proto.MillisOf(time.Minute)
		box := s.create(proto.Spec{Name: "box", TTL: minute, OrphanTimeout: minute, OnExpiry: proto.ExpiryDelete})
		replay := s.client.Sandbox(must(box.Replay(s.Context(), proto.ReplayQuery{}))(s.T).Sandbox)
		time.Sleep(59 * time.Minute)
		want(s, "its state", s.status(replay).State, proto.StateRunning)
		s.await(replay, 2*time.Minute, inState(proto.StateDeleted))
	})
}

func TestAReportNamesTheImageThatForksDescendFrom(t *testing.T) {
	scripted(t, func(s *script) {
		box := s.create(proto.Spec{Name: "box"})
		for range 3 {
			box = s.client.Sandbox(must(box.Fork(s.Context(), proto.ForkRequest{}))(s.T)[0].Name)
		}
		s.within(time.Minute, box.Delete)
		s.restart()
		rows := must(s.client.Report(s.Context(), proto.ReportQuery{}))(s.T).Sandboxes
		want(s, "rows", len(rows), 4)
		for _, row := range rows {
			want(s, "the image of "+row.Name, row.Image, fake.Image)
		}
	})
}

func TestAResetRefusesASnapshotWhoseWorkspaceIsElsewhere(t *testing.T) {
	scripted(t, func(s *script) {
		must(s.create(proto.Spec{Name: "task", Workspace: "/testbed"}).Snapshot(s.Context(), "prepared"))(s.T)
		s.wantError(errorOf(s.create(proto.Spec{Name: "box"}).Reset(s.Context(), "prepared")), proto.CodeInvalidRequest)
	})
}
