package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/fake"
)

const gib = 1 << 30

// admitting restarts the supervisor with a budget of 4 GiB and 3,000 PIDs, and a single worker.
func (s *script) admitting() {
	s.env = map[string]string{"BULKHEAD_ADMISSION_MEMORY": "4g", "BULKHEAD_ADMISSION_PIDS": "3000", "BULKHEAD_LIFECYCLE_WORKERS": "1"}
	s.restart()
}

func (s *script) submit(name string, limits proto.Limits) (*client.Sandbox, *proto.Operation) {
	s.Helper()
	op := must(s.client.Create(s.Context(), proto.Spec{Name: name, Image: fake.Image, Limits: limits}, client.NoWait()))(s.T)
	time.Sleep(time.Second)
	return s.client.Sandbox(name), op
}

func (s *script) wantWaiting(box *client.Sandbox, why string) {
	s.Helper()
	status := s.status(box)
	if status.State != proto.StatePending || status.StateReason.Code != proto.ReasonUnschedulable || !strings.Contains(status.StateReason.Message, why) {
		s.Errorf("%s is %s (%+v), and should wait because of %q", status.Name, status.State, status.StateReason, why)
	}
}

func TestAdmissionKeepsItsOrderThroughACrash(t *testing.T) {
	scripted(t, func(s *script) {
		s.admitting()
		first := s.create(proto.Spec{Name: "first", Limits: proto.Limits{Memory: 3 * gib}})
		large, _ := s.submit("large", proto.Limits{Memory: 2 * gib})
		small, _ := s.submit("a-small", proto.Limits{Memory: gib})
		s.restart()
		time.Sleep(time.Minute)
		s.wantWaiting(large, "it needs 2 GiB of memory, and other sandboxes hold 3 GiB of the 4 GiB")
		s.wantWaiting(small, "earlier creates")

		s.within(time.Second, first.Pause) // A create that waits holds no worker.
		s.wantWaiting(large, "hold 3 GiB")
		s.within(time.Second, first.Stop)
		s.await(large, time.Second, inState(proto.StateRunning))
		s.await(small, time.Second, inState(proto.StateRunning))

		many, _ := s.submit("many", proto.Limits{Memory: gib, PIDs: 1000})
		s.wantWaiting(many, "it needs 1000 PIDs, and other sandboxes hold 2048 of the 3000")
		s.within(time.Second, small.Delete)
		s.await(many, time.Second, inState(proto.StateRunning))
	})
}

func TestAdmissionEndsAtItsDeadlineOrADelete(t *testing.T) {
	scripted(t, func(s *script) {
		s.admitting()
		s.create(proto.Spec{Name: "first", Limits: proto.Limits{Memory: 3 * gib}})
		_, late := s.submit("late", proto.Limits{Memory: 2 * gib})
		time.Sleep(time.Minute)
		dropped, _ := s.submit("dropped", proto.Limits{Memory: 2 * gib})
		small, _ := s.submit("small", proto.Limits{Memory: gib})
		s.within(time.Second, dropped.Delete)

		time.Sleep(8 * time.Minute)
		s.wantWaiting(small, "earlier creates")
		late = must(s.client.Operation(s.Context(), late.ID, time.Minute))(s.T)
		s.wantError(late.Error, proto.CodeDeadline)
		s.await(small, time.Second, inState(proto.StateRunning))
		want(s, "whose fault it is", s.status(s.client.Sandbox(late.SandboxID)).Fault, proto.FaultInfrastructure)
		want(s, "containers that were made for it", len(s.times(fake.Step{Call: "Create", Sandbox: "late"})), 0)

		_, err := s.client.Create(s.Context(), proto.Spec{Name: "late", Image: fake.Image, Limits: proto.Limits{Memory: 5 * gib}})
		s.wantError(err, proto.CodeInvalidRequest)
	})
}

func TestAGroupThatCanNeverFitIsRefusedAtOnce(t *testing.T) {
	scripted(t, func(s *script) {
		s.admitting()
		limits := proto.Limits{Memory: gib, PIDs: 100}
		s.wantError(errorOf(s.client.CreatePool(s.Context(), proto.PoolRequest{Name: "warm", Size: 5, Spec: proto.Spec{Image: fake.Image, Limits: limits}})), proto.CodeInvalidRequest)
		box := s.create(proto.Spec{Name: "box", Limits: limits})
		s.wantError(errorOf(box.Fork(s.Context(), proto.ForkRequest{Count: 4})), proto.CodeInvalidRequest)
		s.within(time.Minute, box.Stop)
		want(s, "forks of a stopped sandbox", len(must(box.Fork(s.Context(), proto.ForkRequest{Count: 4}))(s.T)), 4)
	})
}
