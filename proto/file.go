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
	// Details is set if the query asked for it.
	Details *FileDetails `json:"details,omitempty"`
}

// FileDetails are the facts about a file that take more than one system call to find.
type FileDetails struct {
	// Owner and Group are names, or numbers where the sandbox has no name for them.
	Owner string `json:"owner"`
	Group string `json:"group"`
	// Attributes are the extended attributes whose names start with "user.", up to 16 KiB of them.
	// Bytes that are not UTF-8 are given as in a file's name.
	Attributes map[string]string `json:"attributes,omitempty"`
	// ResolvedPath, ResolvedType and ResolvedMode describe the file that a link leads to in the end, if there is one.
	ResolvedPath string   `json:"resolved_path,omitempty"`
	ResolvedType FileType `json:"resolved_type,omitempty"`
	ResolvedMode string   `json:"resolved_mode,omitempty"`
}

// An AttributesRequest changes a file's extended attributes. Each name starts with "user.".
type AttributesRequest struct {
	Set map[string]string `json:"set,omitempty"`
	// Remove may name attributes that the file does not have.
	Remove []string `json:"remove,omitempty"`
}

// A FileQuery names a file. A relative path starts where commands do.
type FileQuery struct {
	Path string `query:"path"`
	// User acts, and owns what is made. The default is the sandbox's user.
	User string `query:"user"`
	// AsRoot gives the call root's rights over files. User still owns what is made, and is given a file that is overwritten.
	AsRoot bool `query:"as_root"`
	// FromHome makes a relative path start in the user's home directory.
	FromHome bool `query:"from_home"`
	// FollowLink makes stat and archive follow a link at Path itself.
	FollowLink bool `query:"follow_link"`
	// Mode is for a written file or a new directory, in octal. The default is the old file's, or 0644, or 0755 for a directory.
	Mode string `query:"mode"`
	// Recursive lets a directory be removed with all that it holds.
	Recursive bool `query:"recursive"`
	// Depth is how many levels a listing covers. Zero means one. Each directory is followed by its entries, and no link is entered.
	Depth int `query:"depth"`
	// Details asks for the details of each file in the reply.
	Details bool `query:"details"`
	// To is the new path of a file that is moved.
	To string `query:"to"`
}
