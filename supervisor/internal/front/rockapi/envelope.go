package rockapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An envelope wraps every reply. Its HTTP status is 200 even for a failure.
type envelope struct {
	Status  verdict `json:"status"`
	Message *string `json:"message"`
	Error   *string `json:"error"`
	Result  any     `json:"result"`
}

type verdict string

const (
	succeeded verdict = "Success"
	failed    verdict = "Failed"
)

// A code picks the exception that the SDK raises.
type code int

const (
	codeBadRequest code = 4000
	codeInternal   code = 5000
)

// An outcome is the result of a typed failure, and the start of several others.
type outcome struct {
	Code          *code   `json:"code"`
	ExitCode      *int    `json:"exit_code"`
	FailureReason *string `json:"failure_reason"`
}

// A typedError is a failure whose envelope has a code.
type typedError struct {
	code code
	text string
}

func (e typedError) Error() string { return e.text }

func badRequest(format string, args ...any) error {
	return typedError{codeBadRequest, fmt.Sprintf(format, args...)}
}

// typed gives a native failure the code that says whose fault it is.
func typed(err error) error {
	switch status := proto.ErrorOf(err).Code.Status(); {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return err
	case status < http.StatusInternalServerError && status != http.StatusTooManyRequests, status == http.StatusNotImplemented:
		return typedError{codeBadRequest, dialect.ExceptionOf(err).Message}
	}
	return typedError{codeInternal, dialect.ExceptionOf(err).Message}
}

func invalid(place, field, reason string) error {
	return dialect.Invalid{{Location: []string{place, field}, Message: reason}}
}

// A statusError is a failure that the HTTP status has to carry.
type statusError struct{ error }

func (e statusError) Unwrap() error { return e.error }

// notStarted words a call on a sandbox that takes none as ROCK does, and adds the cause where there is more to say.
func notStarted(id string, err error) error {
	var reworded error
	switch {
	case errors.Is(err, proto.CodeSandboxNotFound):
		reworded = proto.CodeSandboxNotFound.Errorf("sandbox %s not started", id)
	case errors.Is(err, proto.CodeSandboxNotRunning), errors.Is(err, proto.CodeSandboxPaused), errors.Is(err, proto.CodeSandboxMissing):
		reworded = fmt.Errorf("sandbox %s not started: %w", id, err)
	default:
		return err
	}
	if _, ok := errors.AsType[statusError](err); ok {
		return statusError{reworded}
	}
	return reworded
}

func writeEnvelope(w http.ResponseWriter, result any, err error) {
	if err == nil {
		writeJSON(w, http.StatusOK, envelope{Status: succeeded, Result: result})
		return
	}
	exception := dialect.ExceptionOf(err)
	text := exception.Message
	if exception.Extra.Output != "" {
		text += "\nOutput so far:\n" + exception.Extra.Output
	}
	reply := envelope{Status: failed, Error: &text}
	if _, ok := errors.AsType[dialect.Invalid](err); ok {
		reply.Message = new("invalid parameter")
	} else if known, ok := errors.AsType[typedError](err); ok {
		reply.Result = outcome{Code: &known.code, FailureReason: &text}
	}
	status := http.StatusOK
	_, loud := errors.AsType[statusError](err)
	if native := exception.Extra.Code; loud && reply.Message == nil || native == proto.CodeUnauthorized || native == proto.CodeForbidden {
		status = http.StatusUnprocessableEntity
		if native != "" {
			status = native.Status()
		}
	}
	writeJSON(w, status, reply)
}

// writeDetail answers as FastAPI does where no route of ROCK's is reached.
func writeDetail(w http.ResponseWriter, status int, detail string) {
	writeJSON(w, status, struct {
		Detail string `json:"detail"`
	}{detail})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // This fails only if the caller has left.
}
