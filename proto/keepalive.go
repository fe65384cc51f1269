package proto

// A KeepAliveRequest says that the client of some sandboxes still lives. It restarts their orphan
// timeouts, in any state, and no other deadline.
type KeepAliveRequest struct {
	// Sandboxes are names or ids. One that no longer exists is passed over.
	Sandboxes []string `json:"sandboxes"`
}

// RouteKeepAlive is not recorded, since a client repeats it for as long as it lives.
var RouteKeepAlive = route("keep_alive", ScopeSupervisor, "POST /keepalive", "", changes)
