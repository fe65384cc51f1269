package cli

import (
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These are what -o json prints where the API has no reply to pass on.

// A sentInput is the result of `command send`.
type sentInput struct {
	ID     string `json:"id"`
	Sent   int64  `json:"sent_bytes"`
	Closed bool   `json:"closed"`
}

// A closedSession is the result of `session close`.
type closedSession struct {
	Name   string `json:"name"`
	Closed bool   `json:"closed"`
}

// A fileContent is the result of `file read`.
type fileContent struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Encoding is left out for text.
	Encoding  proto.Encoding `json:"encoding,omitempty"`
	Truncated bool           `json:"truncated"`
}

// A removedFile is the result of `file rm`.
type removedFile struct {
	Path    string `json:"path"`
	Removed bool   `json:"removed"`
}

// A copied is the result of `cp`.
type copied struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	// Bytes is the size of the archive that carried it.
	Bytes int64 `json:"transferred_bytes"`
}

// A savedFile is the result of `backup`, `restore` and `history --export`.
type savedFile struct {
	Sandbox string `json:"sandbox"`
	Path    string `json:"path"`
	// Size is before any compression.
	Size int64 `json:"size_bytes"`
}

// A savedLog is one file that `log download` wrote.
type savedLog struct {
	Name proto.LogName `json:"name"`
	Path string        `json:"path"`
}

// A forwardedPort is one port that `port-forward` listens on.
type forwardedPort struct {
	Address string `json:"address"`
	Local   int    `json:"local_port"`
	Remote  int    `json:"remote_port"`
}

// versions is the result of `version`.
type versions struct {
	Version string `json:"version"`
	// Supervisor is left out if none answers.
	Supervisor string `json:"supervisor_version,omitempty"`
}
