package proto

import "time"

// An EventType names what happened to a sandbox.
type EventType string

// Event types.
const (
	EventStateChanged  EventType = "sandbox.state_changed"
	EventHealthChanged EventType = "sandbox.health_changed"
	// EventPreempted is an end that nobody asked this supervisor for.
	EventPreempted          EventType = "sandbox.preempted"
	EventRecovered          EventType = "sandbox.recovered"
	EventOperationStarted   EventType = "operation.started"
	EventOperationSucceeded EventType = "operation.succeeded"
	EventOperationFailed    EventType = "operation.failed"
	EventPressureRaised     EventType = "pressure.raised"
	EventPressureCleared    EventType = "pressure.cleared"
	// EventLimitHit is an OOM kill, a refused fork or a full disk.
	EventLimitHit EventType = "limit.hit"
	// EventTaken is the first event of a sandbox that was taken from a pool.
	EventTaken EventType = "sandbox.taken"
	// EventNetworkDenied is the first refusal of a destination by the network rules.
	EventNetworkDenied EventType = "network.denied"
)

// An Event is one entry in a sandbox's timeline. Its type decides which fields are set.
type Event struct {
	// Seq grows with each event that a supervisor records.
	Seq       int64     `json:"seq"`
	Time      time.Time `json:"time"`
	Type      EventType `json:"type"`
	Sandbox   string    `json:"sandbox"`
	SandboxID string    `json:"sandbox_id"`
	RunID     string    `json:"run_id"`
	RequestID string    `json:"request_id,omitempty"`
	Message   string    `json:"message"`
	// Who is the caller that asked for it, or "supervisor", or "outside".
	Who          string        `json:"who,omitempty"`
	From         State         `json:"from,omitempty"`
	To           State         `json:"to,omitempty"`
	Health       Health        `json:"health,omitempty"`
	Reason       *Reason       `json:"reason,omitempty"`
	Exit         *Exit         `json:"exit,omitempty"`
	RecoveredVia Recovery      `json:"recovered_via,omitempty"`
	Operation    *Operation    `json:"operation,omitempty"`
	Pressure     *Pressure     `json:"pressure,omitempty"`
	Network      *NetworkEntry `json:"network,omitempty"`
}

// An Exit is what the engine saw of a container's end.
type Exit struct {
	Code int       `json:"code"`
	At   time.Time `json:"at,omitzero"`
	// Signal is one that the engine was asked to send just before.
	Signal string `json:"signal,omitempty"`
	// OOM is true if the kernel killed for memory just before, not at some earlier time.
	OOM bool `json:"oom,omitempty"`
	// Message is the engine's own account, if it gave one.
	Message string `json:"message,omitempty"`
}

// A TimelineQuery filters events or history. The reply is oldest first.
type TimelineQuery struct {
	Since time.Time `query:"since"`
	Until time.Time `query:"until"`
	// Kinds are event types or history kinds. "operation" matches "operation.failed" too.
	Kinds     []string `query:"kind"`
	RequestID string   `query:"request_id"`
	// After leaves out entries up to this sequence number.
	After int64 `query:"after"`
	// Last keeps only the newest entries. Zero keeps all.
	Last int `query:"last"`
	// Follow, for events, keeps the reply open and sends one per line.
	Follow bool `query:"follow"`
	// WithSecrets, for history, leaves environment values unmasked. It needs a full token.
	WithSecrets bool `query:"with_secrets"`
}
