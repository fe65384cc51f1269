package render

import (
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// These are what -o json prints where the API has no reply to pass on.

// A SentInput is the result of `command send`.
type SentInput struct {
	ID     string `json:"id"`
	Sent   int64  `json:"sent_bytes"`
	Closed bool   `json:"closed"`
}

// A ClosedSession is the result of `session close`.
type ClosedSession struct {
	Name   string `json:"name"`
	Closed bool   `json:"closed"`
}

// A FileContent is the result of `file read`.
type FileContent struct {
	Path    string `json:"path"`
	Content string `json:"content"`
	// Encoding is left out for text.
	Encoding  proto.Encoding `json:"encoding,omitempty"`
	Truncated bool           `json:"truncated"`
}

// A RemovedFile is the result of `file rm`.
type RemovedFile struct {
	Path    string `json:"path"`
	Removed bool   `json:"removed"`
}

// Copied is the result of `cp`.
type Copied struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
	// Bytes is the size of the archive that carried it.
	Bytes int64 `json:"transferred_bytes"`
}

// A SavedFile is the result of `backup`, `restore` and `history --export`.
type SavedFile struct {
	Sandbox string `json:"sandbox"`
	Path    string `json:"path"`
	// Size is before any compression.
	Size int64 `json:"size_bytes"`
}

// A SavedLog is one file that `log download` wrote.
type SavedLog struct {
	Name proto.LogName `json:"name"`
	Path string        `json:"path"`
}

// A ForwardedPort is one port that `port-forward` listens on.
type ForwardedPort struct {
	Address string `json:"address"`
	Local   int    `json:"local_port"`
	Remote  int    `json:"remote_port"`
}

// Versions is the result of `version`.
type Versions struct {
	Version string `json:"version"`
	// Supervisor is left out if none answers.
	Supervisor string `json:"supervisor_version,omitempty"`
}
