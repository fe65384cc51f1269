package calls

import (
	"errors"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/hint"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
)

// explainOlderAgent names the cause when an agent does not know a call's route, a parameter or a field.
// The supervisor has written the request itself, so such an agent is of an earlier release.
func (c *call) explainOlderAgent(err error) error {
	refused, is := errors.AsType[*agentconn.RefusedError](err)
	if !is || !isUnknown(refused.Reason) {
		return err
	}
	return &agentconn.RefusedError{Reason: hint.With(
		proto.CodeUnsupported.Errorf("cannot make this call: the agent of %s is of an earlier release (%s)", c.id.Name, refused.Reason.Message),
		c.sandboxes.UpgradeHint(c.id.ID),
	)}
}

// isUnknown goes by the words of release 0.1.0, which has no code of its own for a parameter or a field.
func isUnknown(refusal *proto.Error) bool {
	return refusal.Code == proto.CodeRouteNotFound || refusal.Code == proto.CodeInvalidRequest &&
		(strings.HasPrefix(refusal.Message, "this route has no parameter") || strings.HasPrefix(refusal.Message, "cannot read the request as JSON: json: unknown field"))
}
