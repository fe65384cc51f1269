package proto

// A WatchQuery starts a watch on a directory.
type WatchQuery struct {
	// Path, User and FromHome are as in a [FileQuery]. The watch leaves out the directories that User may not read.
	Path     string `query:"path"`
	User     string `query:"user"`
	FromHome bool   `query:"from_home"`
	// AsRoot gives the watch root's rights over files.
	AsRoot bool `query:"as_root"`
	// Recursive covers the directories below too, and those that are made later. No link is entered.
	Recursive bool `query:"recursive"`
	// Details makes each event describe its file.
	Details bool `query:"details"`
	// IdleTimeout ends the watch once nobody has read it for that long. Zero means an hour.
	IdleTimeout Millis `query:"idle_timeout_ms"`
}

// A Watch collects the changes in a directory until they are read. It ends when its sandbox stops.
type Watch struct {
	ID string `json:"id"`
	// Path is the directory's absolute path.
	Path string `json:"path"`
}

// A FileChange is what happened to a file.
type FileChange string

// File changes. A rename is moved for the old name, and created for the new one. Changed covers a
// file's mode, owner, times and attributes. Overflowed stands for events that were dropped.
const (
	FileCreated    FileChange = "created"
	FileWritten    FileChange = "written"
	FileRemoved    FileChange = "removed"
	FileMoved      FileChange = "moved"
	FileChanged    FileChange = "changed"
	FileOverflowed FileChange = "overflowed"
)

// A FileEvent is one change under a watched directory.
type FileEvent struct {
	Change FileChange `json:"change"`
	// Name is the path from the watched directory, which is itself ".".
	Name string `json:"name"`
	// File is the file as it is when the event is read, if the watch has Details and the file is there.
	File *FileInfo `json:"file,omitempty"`
}

// Routes of an agent about watches. Reading one is not recorded, since a client repeats that for as long as it watches.
var (
	RouteCreateWatch = route("create_watch", ScopeAgent, "POST /watches", CallFile, changes)
	RouteReadWatch   = route("read_watch", ScopeAgent, "POST /watches/{watch}/read", "", changes)
	RouteCloseWatch  = route("close_watch", ScopeAgent, "DELETE /watches/{watch}", CallFile, changes)
)
