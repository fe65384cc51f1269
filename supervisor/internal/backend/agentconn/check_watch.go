package agentconn

import (
	"path/filepath"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// CheckWatch checks a new watch.
func CheckWatch(w *proto.Watch) error {
	return require(ident.Check("a watch's id", w.ID) == nil, "a watch has no valid id")
}

// CheckFileEvent also refuses a name that would lead a caller out of the watched directory.
func CheckFileEvent(e *proto.FileEvent) error {
	changes := []proto.FileChange{proto.FileCreated, proto.FileWritten, proto.FileRemoved, proto.FileMoved, proto.FileChanged, proto.FileOverflowed}
	if err := require(slices.Contains(changes, e.Change) && filepath.IsLocal(e.Name), "an event has no change, or no name within its directory"); err != nil || e.File == nil {
		return err
	}
	return CheckFile(e.File)
}
