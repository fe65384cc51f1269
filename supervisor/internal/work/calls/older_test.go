package calls

import (
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// The refusals are in the words of release 0.1.0.
func TestWhatAnOlderAgentLacksIsRecognised(t *testing.T) {
	for refusal, want := range map[*proto.Error]bool{
		proto.CodeRouteNotFound.Errorf("the agent has no route POST /v1/files/move"):                    true,
		proto.CodeInvalidRequest.Errorf(`this route has no parameter "depth"`):                          true,
		proto.CodeInvalidRequest.Errorf(`cannot read the request as JSON: json: unknown field "login"`): true,
		proto.CodeInvalidRequest.Errorf("cannot run an empty command"):                                  false,
	} {
		if isUnknown(refusal) != want {
			t.Errorf("%q: want %v", refusal.Message, want)
		}
	}
}
