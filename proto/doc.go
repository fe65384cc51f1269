// Package proto holds the wire types of Bulkhead's native API, which an agent
// serves under /v1 and a supervisor under /v1/sandboxes/NAME. [Routes] lists the
// routes, and package client calls them.
//
// One shape holds throughout: a list is a JSON array, but logs, exports and what is
// followed have one object per line; a time is RFC 3339; a duration is whole
// milliseconds, in a field that ends in _ms; a size is bytes; a failure is an [ErrorReply].
//
// A later release may add routes, fields, codes and other constants, so name the fields
// in a struct literal, and give a switch a default. It removes and changes none.
package proto

// Headers of the native API. A token travels as "Authorization: Bearer TOKEN".
const (
	// HeaderRequestID ties a request to its history entry, log lines and events.
	// A server makes one up when the caller sends none, and always echoes it.
	HeaderRequestID = "X-Request-Id"
	// HeaderCaller is how the caller names itself in history. It is a claim, which
	// the supervisor records beside what the connection proves.
	HeaderCaller = "X-Bulkhead-Caller"
)

// Media types beside JSON.
const (
	MediaLines = "application/x-ndjson"
	MediaHTML  = "text/html"
	MediaCSV   = "text/csv"
	MediaTar   = "application/x-tar"
	MediaBytes = "application/octet-stream"
)

// Workspace is the directory whose content outlives a sandbox's container.
const Workspace = "/workspace"
