package e2b

import (
	"net/http"
	"strconv"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

var (
	errKey     = proto.CodeUnauthorized.Errorf("cannot accept this API key").WithHint("set E2B_API_KEY to one of the supervisor's tokens")
	errVolumes = notOffered("E2B's volumes", "put shared files in a template")
	errSecrets = notOffered("E2B's secrets", "pass the values as environment variables")
)

// An errorReply repeats the status, because the JavaScript SDK reads it from the body.
type errorReply struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	// SandboxID is set in the reply to a request for a port.
	SandboxID string `json:"sandboxId,omitempty"`
}

func notOffered(feature, instead string) *proto.Error {
	return proto.CodeUnsupported.Errorf("Bulkhead does not offer %s", feature).WithHint("%s", instead)
}

func refusal(err error) handler { return func(*exchange) error { return err } }

// noRoute is no 404, which an SDK would take for a sandbox that is gone.
func noRoute(x *exchange) error {
	return notOffered("E2B's route "+x.r.Method+" "+strconv.Quote(x.r.URL.Path[:min(len(x.r.URL.Path), 200)]), "see docs/e2b.md for what works")
}

// statusOf gives a status that the SDKs treat specially only to a failure that means what they take it for:
// 404 is a sandbox or template that does not exist, 409 a sandbox that is paused, and 429 and 503 are worth a retry.
func statusOf(code proto.Code) int {
	switch code {
	case proto.CodeSandboxNotFound, proto.CodeSnapshotNotFound, proto.CodeSnapshotMissing, proto.CodeImageNotFound, proto.CodeOperationNotFound:
		return http.StatusNotFound
	case proto.CodeSandboxPaused:
		return http.StatusConflict
	case proto.CodeUnsupported:
		return http.StatusBadRequest
	case proto.CodeEngineUnreachable, proto.CodeStoreUnavailable, proto.CodeUnreachable:
		return http.StatusServiceUnavailable
	case proto.CodeInvalidRequest, proto.CodeUnauthorized, proto.CodeForbidden, proto.CodeTooLarge, proto.CodeBusy, proto.CodeDiskFull:
		return code.Status()
	default:
		return http.StatusInternalServerError
	}
}

// fail is the one place where an error of the control plane becomes a reply.
func (s *Server) fail(x *exchange, err error) {
	wire := proto.ErrorOf(calls.Interrupted(x.ctx, err))
	switch wire.Code {
	case proto.CodeInternal:
		s.Log.Error("a request to the E2B API failed", "route", x.r.Pattern, "error", err)
	case proto.CodeUnauthorized:
		limitBody(x.w)
	default:
	}
	status := statusOf(wire.Code)
	writeJSON(x.w, status, errorReply{Code: status, Message: templates.Explain(wire)})
}

func limitBody(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(refusedTimeout)) // Only a test's writer has no deadline.
}
