package proto

import "time"

// MaxPoolSize is the most sandboxes that one pool keeps waiting.
const MaxPoolSize = 1000

// A PoolRequest makes a pool.
type PoolRequest struct {
	Name string `json:"name"`
	// Size is how many started sandboxes it keeps waiting.
	Size int `json:"size"`
	// Spec is what each is made from. Its name is left empty, since each gets one of its own.
	Spec Spec `json:"spec"`
}

// A Pool keeps sandboxes started, so that a caller gets one without waiting for a create.
type Pool struct {
	Name string `json:"name"`
	// ID is never reused, though a name may be.
	ID   string `json:"id"`
	Size int    `json:"size"`
	// Ready counts the members that can be taken now, and Starting those that are being made.
	Ready    int `json:"ready"`
	Starting int `json:"starting"`
	// Problem says why the pool is not filling. It is cleared when a member has started.
	Problem *Error `json:"problem,omitempty"`
	// Failures counts the creates that failed in a row, and RetryAt is when the next is tried.
	Failures int       `json:"failures,omitempty"`
	RetryAt  time.Time `json:"retry_at,omitzero"`
	// Spec has the environment's values masked.
	Spec      Spec      `json:"spec"`
	Warnings  []string  `json:"warnings,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// A TakeRequest takes one sandbox out of a pool.
type TakeRequest struct {
	// ID makes a retry safe. A request with the id of an earlier one, to the same pool, gets
	// that one's sandbox until it is deleted.
	ID string `json:"id,omitempty"`
	// Labels are added to those of the pool's spec.
	Labels map[string]string `json:"labels,omitempty"`
	// OrphanTimeout is as in [Spec], for a pool whose spec has none. The sandbox is then deleted when it expires.
	OrphanTimeout Millis `json:"orphan_timeout_ms,omitempty"`
}

// A Membership names the pool that a sandbox was made for.
type Membership struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// TakenAt is left out until a caller has taken the sandbox.
	TakenAt time.Time `json:"taken_at,omitzero"`
	// TakeID is the id of that caller's request, if it had one.
	TakeID string `json:"take_id,omitempty"`
}

// Waiting reports whether the sandbox belongs to a pool and was never taken. It is false for nil.
func (m *Membership) Waiting() bool { return m != nil && m.TakenAt.IsZero() }

// Routes of a supervisor about pools. A take is the first call in the history of the sandbox that it returns.
var (
	RouteCreatePool = route("create_pool", ScopeSupervisor, "POST /pools", "", changes)
	RoutePools      = route("list_pools", ScopeSupervisor, "GET /pools", "", reads)
	RoutePool       = route("get_pool", ScopeSupervisor, "GET /pools/{pool}", "", reads)
	RouteDeletePool = route("delete_pool", ScopeSupervisor, "DELETE /pools/{pool}", "", changes)
	RouteTake       = route("take_from_pool", ScopeSupervisor, "POST /pools/{pool}/take", CallLifecycle, changes)
)
