package calls

import (
	"errors"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// The refusals are in the words of release 0.1.0.
func TestWhatAnOlderAgentLacksNamesTheRestart(t *testing.T) {
	unknownField := proto.CodeInvalidRequest.Errorf(`cannot read the request as JSON: json: unknown field "login"`)
	for _, c := range []struct {
		request request
		refusal *proto.Error
		want    proto.Code
	}{
		{request{route: proto.RouteMoveFile}, proto.CodeRouteNotFound.Errorf("the agent has no route POST /v1/files/move"), proto.CodeUnsupported},
		{request{route: proto.RouteListFiles}, proto.CodeInvalidRequest.Errorf(`this route has no parameter "depth"`), proto.CodeUnsupported},
		{request{route: proto.RouteExec, body: &proto.ExecRequest{}}, unknownField, proto.CodeUnsupported},
		{request{route: proto.RouteExec, body: &proto.ExecRequest{}}, proto.CodeInvalidRequest.Errorf("cannot run an empty command"), proto.CodeInvalidRequest},
		{request{route: proto.RouteCreateSession}, unknownField, proto.CodeInvalidRequest},
	} {
		made := &call{Sandbox: &Sandbox{id: sandbox.Identity{Name: "box"}}, request: c.request}
		err := made.explainOlderAgent(&agentconn.RefusedError{Reason: c.refusal})
		_, refused := errors.AsType[*agentconn.RefusedError](err)
		restart := strings.Contains(proto.ErrorOf(err).Hint, "bulkhead stop box && bulkhead start box")
		if !refused || !errors.Is(err, c.want) || restart != (c.want == proto.CodeUnsupported) {
			t.Errorf("%s: %q became %+v", c.request.route.Name, c.refusal.Message, proto.ErrorOf(err))
		}
	}
}
