package proto

import "time"

// A NetworkRequest replaces a sandbox's network rules. With none, nothing is reachable.
type NetworkRequest struct {
	// Allow is as in [Spec].
	Allow []string `json:"allow"`
}

// A NetworkMode says how programs in a sandbox with rules reach what is allowed.
type NetworkMode string

// Under transparent, every TCP program works as it is. Under proxy, only those that obey HTTP_PROXY and HTTPS_PROXY do.
const (
	NetworkTransparent NetworkMode = "transparent"
	NetworkProxy       NetworkMode = "proxy"
)

// An Isolation says what keeps a sandbox from going round its rules.
type Isolation string

// With loopback, the sandbox has no other interface. With policy, it is closed only as far as its cluster
// enforces a NetworkPolicy. With none, a test connection got out, so the rules can be bypassed.
const (
	IsolationLoopback Isolation = "loopback"
	IsolationPolicy   Isolation = "policy"
	IsolationNone     Isolation = "none"
)

// A Network is how a running sandbox's rules are applied.
type Network struct {
	Mode      NetworkMode `json:"mode"`
	Isolation Isolation   `json:"isolation"`
	// Connections counts those that are open.
	Connections int `json:"connections"`
}

// A NetworkVerdict is what became of a lookup or a connection.
type NetworkVerdict string

// Denied is the rules' doing. The next three were allowed: the name does not exist, the server
// could not be reached, or the sandbox had too much under way. Only a result has supervisor_away.
const (
	NetworkAllowed        NetworkVerdict = "allowed"
	NetworkDenied         NetworkVerdict = "denied"
	NetworkUnknownHost    NetworkVerdict = "unknown_host"
	NetworkUnreachable    NetworkVerdict = "unreachable"
	NetworkBusy           NetworkVerdict = "busy"
	NetworkSupervisorAway NetworkVerdict = "supervisor_away"
)

// A NetworkEntry adds up a sandbox's attempts at one destination that had one verdict.
type NetworkEntry struct {
	// Destination is HOST:PORT, or HOST for a lookup that failed. Once the log is full, it is OtherDestinations.
	Destination string         `json:"destination"`
	Verdict     NetworkVerdict `json:"verdict"`
	// Reason is why the latest attempt failed.
	Reason string `json:"reason,omitempty"`
	// Rule is the one to add, for a destination that was denied.
	Rule     string `json:"rule,omitempty"`
	Count    int64  `json:"count"`
	Sent     int64  `json:"sent_bytes"`
	Received int64  `json:"received_bytes"`
	// Duration is how long its connections were open, added up.
	Duration Millis    `json:"duration_ms"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
}

// OtherDestinations stands for those that a full network log has no entry for.
const OtherDestinations = "(others)"
