package envd

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// A kind is a failure as the SDKs tell them apart: by Connect's code on a call, and by the status on /files and /health.
type kind struct {
	code   string
	status int
}

var (
	invalidArgument    = kind{"invalid_argument", http.StatusBadRequest}
	failedPrecondition = kind{"failed_precondition", http.StatusBadRequest}
	unauthenticated    = kind{"unauthenticated", http.StatusUnauthorized}
	permissionDenied   = kind{"permission_denied", http.StatusForbidden}
	notFound           = kind{"not_found", http.StatusNotFound}
	alreadyExists      = kind{"already_exists", http.StatusConflict}
	// rateLimited makes callers retry, so it is not for a limit that the sandbox has run into.
	rateLimited      = kind{"resource_exhausted", http.StatusTooManyRequests}
	internal         = kind{"internal", http.StatusInternalServerError}
	unimplemented    = kind{"unimplemented", http.StatusNotImplemented}
	unavailable      = kind{"unavailable", http.StatusBadGateway}
	deadlineExceeded = kind{"deadline_exceeded", http.StatusGatewayTimeout}
	noSpace          = kind{"internal", http.StatusInsufficientStorage}
)

func kindOf(code proto.Code) kind {
	switch code {
	case proto.CodeInvalidRequest, proto.CodeTooLarge, proto.CodeCwdNotFound, proto.CodeProgramNotFound, proto.CodeNotExecutable,
		proto.CodeIsDirectory, proto.CodeNotDirectory, proto.CodeSpecialFile:
		return invalidArgument
	case proto.CodeStdinClosed, proto.CodeNotEmpty:
		return failedPrecondition
	case proto.CodeUnauthorized, proto.CodeUserNotFound:
		return unauthenticated
	case proto.CodeForbidden, proto.CodePermissionDenied, proto.CodeReadOnly:
		return permissionDenied
	case proto.CodeFileNotFound, proto.CodeCommandNotFound, proto.CodeCommandEnded, proto.CodeWatchNotFound:
		return notFound
	case proto.CodeFileExists:
		return alreadyExists
	case proto.CodeBusy:
		return rateLimited
	case proto.CodeUnsupported:
		return unimplemented
	case proto.CodeSandboxNotFound, proto.CodeSandboxNotRunning, proto.CodeSandboxPaused, proto.CodeSandboxMissing,
		proto.CodeAgentStopping, proto.CodeAgentUnreachable, proto.CodeEngineUnreachable, proto.CodeUnreachable:
		return unavailable
	case proto.CodeDeadline:
		return deadlineExceeded
	case proto.CodeDiskFull:
		return noSpace
	default:
		return internal
	}
}

// A callError is the failure of a Connect call, and a statusError that of any other request.
type (
	callError struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	statusError struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
)

// errEventsDropped is no fault of the supervisor's, though the SDKs have no class for it.
var errEventsDropped = proto.CodeInternal.Errorf("the watch dropped events, which came faster than they were read").
	WithHint("list the directory to see how it stands, and watch a smaller tree or read more often")

// fail is the one place where an error becomes a reply.
func (s *server) fail(x *exchange, err error) {
	wire := proto.ErrorOf(calls.Interrupted(x.ctx, err))
	if wire.Code == proto.CodeInternal && x.ctx.Err() == nil && !errors.Is(err, errEventsDropped) {
		s.log.Error("a request failed", "path", x.r.URL.Path, "error", err)
	}
	k, message := kindOf(wire.Code), wire.Message
	if wire.Hint != "" {
		message += " (" + wire.Hint + ")"
	}
	deleted := k == unavailable && x.box.Sandbox != nil && x.wasDeleted()
	if deleted {
		message = "the sandbox was not found: " + message // The SDKs look for these words.
	}
	streaming := x.stream != nil && x.stream.hasBegun()
	if !x.bodyRead && !streaming {
		x.w.Header().Set("Connection", "close")
		defer x.discardBody()
	}
	switch {
	case x.begun, streaming && deleted:
		// A part of a file must not pass for the whole. On a stream that breaks, the SDKs ask /health and then blame the kill.
		panic(http.ErrAbortHandler)
	case streaming, k != unavailable && x.protocol == streamCall:
		x.stream.end(&callError{k.code, message})
	case k != unavailable && x.protocol == unaryCall:
		_ = x.reply(k.status, callError{k.code, message})
	default:
		// E2B's proxy answers for a sandbox that is away, so that is never a Connect error.
		_ = x.reply(k.status, statusError{k.status, message})
	}
}

// wasDeleted reports whether the sandbox is gone for good, or soon will be.
func (x *exchange) wasDeleted() bool {
	status, err := x.box.Status(x.ctx)
	if err != nil {
		return errors.Is(err, proto.CodeSandboxNotFound)
	}
	return status.State == proto.StateDeleting || status.State == proto.StateDeleted
}

// discardBody gives a caller that is still sending time to see the reply. Closing on unread
// data would fail its next write, and it would report that in place of the reply.
func (x *exchange) discardBody() {
	control, patience := http.NewResponseController(x.w), linger
	// Python's clients read no reply until they have sent all of an upload.
	if x.protocol == plainHTTP && x.box.Sandbox != nil {
		patience = messageTimeout
	}
	if control.SetReadDeadline(time.Now().Add(patience)) == nil && control.Flush() == nil {
		_, _ = io.Copy(io.Discard, x.r.Body) // It ends with the body, the caller or the deadline.
	}
}
