package proto

import (
	"errors"
	"fmt"
)

// A Code names a kind of failure and never changes. It is itself an error, so
// errors.Is(err, proto.CodeSandboxNotFound) works on either side of the wire.
type Code string

func (c Code) Error() string { return string(c) }

// Failures of any request.
const (
	CodeInvalidRequest Code = "invalid_request"
	CodeUnauthorized   Code = "unauthorized"
	CodeForbidden      Code = "forbidden"
	CodeRouteNotFound  Code = "route_not_found"
	CodeTooLarge       Code = "too_large"
	CodeBusy           Code = "busy"
	CodeUnsupported    Code = "unsupported"
	CodeDeadline       Code = "deadline_exceeded"
	CodeInternal       Code = "internal"
	// CodeUnreachable comes from the client: no server answered, or its answer broke off.
	CodeUnreachable Code = "unreachable"
)

// Failures inside a sandbox.
const (
	CodeProgramNotFound  Code = "program_not_found"
	CodeNotExecutable    Code = "not_executable"
	CodeCwdNotFound      Code = "cwd_not_found"
	CodeUserNotFound     Code = "user_not_found"
	CodeShellNotFound    Code = "shell_not_found"
	CodePIDLimit         Code = "pid_limit"
	CodeOutOfMemory      Code = "out_of_memory"
	CodeOutOfDescriptors Code = "out_of_descriptors"
	CodeDiskFull         Code = "disk_full"
	CodeCommandNotFound  Code = "command_not_found"
	CodeCommandConflict  Code = "command_conflict"
	CodeCommandEnded     Code = "command_ended"
	CodeStdinClosed      Code = "stdin_closed"
	CodeSessionNotFound  Code = "session_not_found"
	CodeSessionExists    Code = "session_exists"
	CodeFileNotFound     Code = "file_not_found"
	CodeFileExists       Code = "file_exists"
	CodeWatchNotFound    Code = "watch_not_found"
	CodeIsDirectory      Code = "is_directory"
	CodeNotDirectory     Code = "not_directory"
	CodeNotEmpty         Code = "not_empty"
	CodeSpecialFile      Code = "special_file"
	CodePermissionDenied Code = "permission_denied"
	CodeReadOnly         Code = "read_only"
	CodeBadArchive       Code = "bad_archive"
	CodePortUnreachable  Code = "port_unreachable"
	CodeAgentStopping    Code = "agent_stopping"
)

// Failures of a supervisor.
const (
	CodeSandboxNotFound   Code = "sandbox_not_found"
	CodeSandboxExists     Code = "sandbox_exists"
	CodeSandboxNotRunning Code = "sandbox_not_running"
	CodeSandboxPaused     Code = "sandbox_paused"
	CodeSandboxMissing    Code = "sandbox_missing"
	CodeOperationNotFound Code = "operation_not_found"
	CodeSuperseded        Code = "superseded"
	CodeInterrupted       Code = "interrupted"
	CodeEngineUnreachable Code = "engine_unreachable"
	CodeImageNotFound     Code = "image_not_found"
	CodePullFailed        Code = "pull_failed"
	CodeStartFailed       Code = "start_failed"
	CodeBackupFailed      Code = "backup_failed"
	CodeAgentUnusable     Code = "agent_unusable"
	CodeAgentUnreachable  Code = "agent_unreachable"
	CodeBadAgentReply     Code = "bad_agent_reply"
	CodeLogNotFound       Code = "log_not_found"
	CodeStoreUnavailable  Code = "store_unavailable"
	CodeSnapshotNotFound  Code = "snapshot_not_found"
	CodeSnapshotExists    Code = "snapshot_exists"
	CodeSnapshotMissing   Code = "snapshot_missing"
)

// Failures about pools.
const (
	CodePoolNotFound Code = "pool_not_found"
	CodePoolExists   Code = "pool_exists"
)

// Status is the HTTP status that carries c.
func (c Code) Status() int {
	switch c {
	case CodeInvalidRequest, CodeBadArchive, CodeNotExecutable, CodeIsDirectory, CodeNotDirectory, CodeSpecialFile:
		return 400
	case CodeUnauthorized:
		return 401
	case CodeForbidden, CodePermissionDenied, CodeReadOnly:
		return 403
	case CodeRouteNotFound, CodeProgramNotFound, CodeCwdNotFound, CodeUserNotFound, CodeShellNotFound,
		CodeCommandNotFound, CodeSessionNotFound, CodeFileNotFound, CodeSandboxNotFound,
		CodeOperationNotFound, CodeImageNotFound, CodeLogNotFound, CodeSnapshotNotFound, CodeWatchNotFound:
		return 404
	case CodeCommandConflict, CodeCommandEnded, CodeStdinClosed, CodeSessionExists, CodeNotEmpty, CodeSnapshotExists, CodeSnapshotMissing,
		CodeSandboxExists, CodeSandboxNotRunning, CodeSandboxPaused, CodeSandboxMissing, CodeSuperseded, CodeInterrupted, CodeFileExists:
		return 409
	case CodeTooLarge:
		return 413
	case CodeBusy:
		return 429
	case CodePoolNotFound:
		return 404
	case CodePoolExists:
		return 409
	case CodeUnsupported:
		return 501
	case CodeUnreachable, CodePortUnreachable, CodePullFailed, CodeStartFailed, CodeBackupFailed,
		CodeAgentUnreachable, CodeBadAgentReply:
		return 502
	case CodePIDLimit, CodeOutOfMemory, CodeOutOfDescriptors, CodeAgentStopping, CodeEngineUnreachable,
		CodeStoreUnavailable:
		return 503
	case CodeDeadline:
		return 504
	case CodeDiskFull:
		return 507
	default:
		return 500
	}
}

// An Error names a failure's cause and the next step.
type Error struct {
	Code Code `json:"code"`
	// Message is one sentence with the cause.
	Message string `json:"message"`
	// Hint is the next step, as a command where there is one.
	Hint string `json:"hint,omitempty"`
	// Step is the hint as data, where it is a call of this API.
	Step *Step `json:"step,omitempty"`

	cause error
}

// ErrorReply is the body of every reply with a status of 400 or more.
type ErrorReply struct {
	Error *Error `json:"error"`
}

// Errorf makes an Error of kind c. It understands %w.
func (c Code) Errorf(format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	return &Error{Code: c, Message: err.Error(), cause: err}
}

// WithHint returns a copy of e that names the next step.
func (e *Error) WithHint(format string, args ...any) *Error {
	hinted := *e
	hinted.Hint, hinted.Step = fmt.Sprintf(format, args...), nil
	return &hinted
}

func (e *Error) Error() string { return e.Message }

// Is reports whether target is e's code.
func (e *Error) Is(target error) bool { return target == e.Code }

func (e *Error) Unwrap() error { return e.cause }

// ErrorOf gives err its wire form: the whole message, with the code and hint of
// the outermost Error that it wraps. It returns nil for nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	wire := &Error{Code: CodeInternal, Message: err.Error(), cause: err}
	if known, ok := errors.AsType[*Error](err); ok {
		wire.Code, wire.Hint, wire.Step = known.Code, known.Hint, known.Step
	} else if code, ok := errors.AsType[Code](err); ok {
		wire.Code = code
	}
	return wire
}
