package plan

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestATimeoutMovesEitherWayAndCountsOnlyWhileRunning(t *testing.T) {
	now := time.Unix(1e9, 0)
	for then, code := range map[proto.OperationKind]proto.ReasonCode{
		proto.OpDelete: proto.ReasonExpired, proto.OpStop: proto.ReasonExpired, proto.OpPause: proto.ReasonPausedByUser,
	} {
		r := Record{Goal: Running, ExpiresAt: now.Add(time.Hour)}
		for _, c := range []struct {
			set  Timeout
			want time.Duration
		}{
			{Timeout{After: time.Minute}, time.Minute},
			{Timeout{After: time.Second, OnlyLater: true}, time.Minute},
			{Timeout{After: 2 * time.Minute, OnlyLater: true}, 2 * time.Minute},
		} {
			c.set.Then = then
			if err := r.SetTimeout(c.set, Facts{Now: now}); err != nil || !r.Deadlines(Activity{}).First().Equal(now.Add(c.want)) {
				t.Errorf("after %+v, the deadlines are %+v: %v", c.set, r.Deadlines(Activity{}), err)
			}
		}
		late := now.Add(time.Hour)
		if req, due := r.Expired(Activity{}, late); !due || req.Kind != then || req.Why.Code != code {
			t.Errorf("a timeout that should %s asks for %+v", then, req)
		}
		for _, r.Goal = range []Goal{Paused, Stopped} {
			if req, due := r.Expired(Activity{}, late); due {
				t.Errorf("with the goal %s, the timeout asks for %+v", r.Goal, req)
			}
		}
	}
}
