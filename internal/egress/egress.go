// Package egress is how an agent asks its supervisor for the network.
//
// The supervisor opens a WebSocket at [RouteControl], and the two exchange JSON messages:
//
//	agent:      Hello      how programs reach the agent, if that is settled
//	supervisor: Start      sent once it has tried to set up the redirection
//	agent:      Hello      again, now settled
//	agent:      Request    for each lookup and each connection, from then on
//	supervisor: Answer     for each lookup, and each connection that it does not carry
//
// To carry a connection, the supervisor opens [RouteConnection] with the request's id. Binary
// messages then hold its bytes, and an empty one ends a direction, as on a forwarded port.
package egress

import (
	"net/netip"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These routes are between the two programs, and are not part of the public API.
var (
	// RouteControl takes the query parameter ProbeParam.
	RouteControl    = proto.Route{Name: "network_control", Method: "GET", Path: "/network"}
	RouteConnection = proto.Route{Name: "network_connection", Method: "GET", Path: "/network/{id}"}
)

// ProbeParam is a HOST:PORT that the agent tries to reach by itself, before any command has run.
const ProbeParam = "probe"

// Resolver is the name server of a sandbox with rules. Queries to it are redirected to the agent.
var Resolver = netip.MustParseAddr("198.18.0.1")

// How much one sandbox may have under way. The agent keeps to these, and the supervisor enforces them.
const (
	MaxConnections = 256
	MaxLookups     = 64
)

// A Hello is the agent's state, which outlasts a restart of the supervisor.
type Hello struct {
	// Mode is empty until the first Start.
	Mode proto.NetworkMode `json:"mode,omitempty"`
	// Problem is that of the first Start.
	Problem string `json:"problem,omitempty"`
	// Escaped is true if the probe got through.
	Escaped bool `json:"escaped,omitempty"`
}

// A Start lets the agent settle its mode and start the main command.
type Start struct {
	// Problem says why connections cannot be redirected, if they cannot.
	Problem string `json:"problem,omitempty"`
}

// A Request asks for a connection or, with a port of zero, whether a name exists.
type Request struct {
	ID   uint64 `json:"id"`
	Host string `json:"host"`
	Port uint16 `json:"port,omitempty"`
}

// An Answer ends a request. Its verdict is allowed only for a lookup.
type Answer struct {
	ID      uint64               `json:"id"`
	Verdict proto.NetworkVerdict `json:"verdict"`
	// Message is a clause for the results of the commands that are running.
	Message string `json:"message,omitempty"`
}
