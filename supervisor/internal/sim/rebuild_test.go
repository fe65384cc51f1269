package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

// The engine is lost at each moment of a rebuild in turn. The supervisor then crashes, which rolls back
// a rebuild that has not ended.
func TestARebuildLosesNoWriteThatWasTakenWhileTheEngineWasAway(t *testing.T) {
	scripted(t, func(s *script) {
		const halfAStep = 500 * time.Microsecond
		for moment, ended := 0, false; !ended; moment++ {
			box := s.create(proto.Spec{Name: fmt.Sprint("box", moment), Storage: proto.StorageEphemeral})
			op := must(box.Rebuild(s.Context(), proto.RebuildRequest{}, client.NoWait()))(s.T)
			time.Sleep(time.Duration(moment)*time.Millisecond + halfAStep)
			s.engine.Down()
			s.await(box, time.Second, inState(proto.StateUnknown))
			ended = must(s.client.Operation(s.Context(), op.ID, 0))(s.T).State == proto.OpSucceeded
			_, err := box.Exec(s.Context(), proto.ExecRequest{Script: "echo late > late"})
			if err != nil {
				s.wantError(err, proto.CodeEngineUnreachable)
			}
			s.crash()
			s.engine.Up(true)
			s.restart()
			must(s.client.Operation(s.Context(), op.ID, time.Minute))(s.T)
			s.await(box, time.Minute, inState(proto.StateRunning))
			want(s, box.Name()+": the earlier file", s.sh(box, "cat kept"), "kept\n")
			if err == nil || ended {
				want(s, box.Name()+": the file that was written meanwhile", s.sh(box, "cat late"), "late\n")
			}
			s.within(time.Minute, box.Delete)
		}
	})
}
