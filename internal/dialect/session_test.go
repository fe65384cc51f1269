package dialect

import (
	"context"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A releasedAgent refuses the fields that release 0.1.0 did not have, with the code that the supervisor gives that.
type releasedAgent struct{ Backend }

func (releasedAgent) CreateSession(_ context.Context, req proto.SessionRequest) (*proto.Session, error) {
	if req.Bashrc || req.NoTerminal != nil {
		return nil, proto.CodeUnsupported.Errorf("the agent is of an earlier release")
	}
	return &proto.Session{Name: req.Name}, nil
}

func TestAnAgentOfTheFirstReleaseStillMakesSessions(t *testing.T) {
	body, err := ParseBody([]byte(`{"session":"s"}`))
	if err == nil {
		_, err = Call{Dialect: Rocklet, Backend: releasedAgent{}, Memory: &Memory{}}.CreateSession(t.Context(), body)
	}
	if err != nil {
		t.Error(err)
	}
}
