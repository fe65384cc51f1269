package proto

import "time"

// An OperationKind is a change to a sandbox that takes time.
type OperationKind string

// Operation kinds.
const (
	OpCreate  OperationKind = "create"
	OpStart   OperationKind = "start"
	OpStop    OperationKind = "stop"
	OpPause   OperationKind = "pause"
	OpRebuild OperationKind = "rebuild"
	OpReset   OperationKind = "reset"
	OpUpdate  OperationKind = "update"
	OpDelete  OperationKind = "delete"
)

// An OperationState says how far an operation has come.
type OperationState string

// Operation states.
const (
	OpQueued    OperationState = "queued"
	OpRunning   OperationState = "running"
	OpSucceeded OperationState = "succeeded"
	OpFailed    OperationState = "failed"
)

// Ended reports whether s is final.
func (s OperationState) Ended() bool { return s == OpSucceeded || s == OpFailed }

// An Operation outlives its caller's connection and a restart of the supervisor.
type Operation struct {
	ID        string         `json:"id"`
	Kind      OperationKind  `json:"kind"`
	Sandbox   string         `json:"sandbox"`
	SandboxID string         `json:"sandbox_id"`
	RequestID string         `json:"request_id,omitempty"`
	State     OperationState `json:"state"`
	// Progress says what it is doing now.
	Progress  string    `json:"progress,omitempty"`
	Warnings  []string  `json:"warnings,omitempty"`
	Error     *Error    `json:"error,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	QueueWait Millis    `json:"queue_wait_ms"`
	// Duration is the time that it ran, after the queue.
	Duration Millis `json:"duration_ms"`
}

// An OperationQuery goes with a request that starts an operation. Without NoWait
// the reply comes when the operation has ended, and a failure is an error reply.
type OperationQuery struct {
	// NoWait replies at once, with status 202.
	NoWait bool `query:"no_wait"`
}

// A WaitQuery holds a reply back until the thing asked for has ended.
type WaitQuery struct {
	// Wait is the longest to hold it. Zero replies at once.
	Wait Millis `query:"wait_ms"`
}
