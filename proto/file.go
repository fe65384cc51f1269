package proto

import "time"

// A FileType is the kind of a directory entry.
type FileType string

// File types. Special covers pipes, sockets and devices.
const (
	FileRegular   FileType = "file"
	FileDirectory FileType = "directory"
	FileSymlink   FileType = "symlink"
	FileSpecial   FileType = "special"
)

// A FileInfo describes a file in a sandbox. In its names and paths, each byte B that is not UTF-8
// is the character U+10FE00+B. A [FileQuery] takes a path in that form too.
type FileInfo struct {
	Name string   `json:"name"`
	Path string   `json:"path"`
	Type FileType `json:"type"`
	Size int64    `json:"size_bytes"`
	// Mode is the permission bits in octal, such as 0644.
	Mode       string    `json:"mode"`
	UID        int       `json:"uid"`
	GID        int       `json:"gid"`
	ModifiedAt time.Time `json:"modified_at"`
	LinkTarget string    `json:"link_target,omitempty"`
}

// A FileQuery names a file. A relative path starts where commands do.
type FileQuery struct {
	Path string `query:"path"`
	// User acts, and owns what is made. The default is the sandbox's user.
	User string `query:"user"`
	// FollowLink makes stat and archive follow a link at Path itself.
	FollowLink bool `query:"follow_link"`
	// Mode is for a written file, in octal. The default is the old file's, or 0644.
	Mode string `query:"mode"`
	// Recursive lets a directory be removed with all that it holds.
	Recursive bool `query:"recursive"`
}
