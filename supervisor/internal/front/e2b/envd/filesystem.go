package envd

import (
	"cmp"
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// metadataPrefix starts the names of the extended attributes that hold a file's metadata.
const metadataPrefix = "user.e2b."

type (
	pathRequest struct {
		Path string `json:"path"`
	}
	listRequest struct {
		Path  string `json:"path"`
		Depth uint32 `json:"depth"`
	}
	moveRequest struct {
		Source      string `json:"source"`
		Destination string `json:"destination"`
	}

	entryReply struct {
		Entry *entry `json:"entry"`
	}
	entryList struct {
		Entries []*entry `json:"entries"`
	}
	entry struct {
		Name        string            `json:"name"`
		Path        string            `json:"path"`
		Type        string            `json:"type,omitempty"`
		Size        int64             `json:"size,string"`
		Mode        fs.FileMode       `json:"mode"`
		Permissions string            `json:"permissions"`
		Owner       string            `json:"owner"`
		Group       string            `json:"group"`
		ModifiedAt  time.Time         `json:"modifiedTime"`
		IsLink      bool              `json:"isSymlink,omitempty"`
		LinkTarget  string            `json:"symlinkTarget,omitempty"`
		Metadata    map[string]string `json:"metadata,omitempty"`
	}
)

// entryTypes has none for a pipe, a socket or a device, which the SDKs then leave out of a listing.
var entryTypes = map[proto.FileType]string{
	proto.FileRegular: "FILE_TYPE_FILE", proto.FileDirectory: "FILE_TYPE_DIRECTORY", proto.FileSymlink: "FILE_TYPE_SYMLINK",
}

var typeBits = map[proto.FileType]fs.FileMode{proto.FileDirectory: fs.ModeDir, proto.FileSymlink: fs.ModeSymlink, proto.FileSpecial: fs.ModeIrregular}

// entryOf returns nil for nil. As on E2B, a link has the type and the mode of what it leads to, unless that is missing.
func entryOf(info *proto.FileInfo) *entry {
	if info == nil {
		return nil
	}
	details := cmp.Or(info.Details, &proto.FileDetails{})
	return &entry{
		Name: info.Name, Path: info.Path, Type: entryTypes[cmp.Or(details.ResolvedType, info.Type)], Size: info.Size,
		Mode: permissionBits(cmp.Or(details.ResolvedMode, info.Mode)), Permissions: (typeBits[info.Type] | permissionBits(info.Mode)).String(),
		Owner: details.Owner, Group: details.Group, ModifiedAt: info.ModifiedAt,
		IsLink: info.Type == proto.FileSymlink, LinkTarget: cmp.Or(details.ResolvedPath, info.LinkTarget), Metadata: metadataOf(info),
	}
}

func permissionBits(octal string) fs.FileMode {
	bits, _ := strconv.ParseUint(octal, 8, 12) // An agent that sends no number gets no bits.
	return fs.FileMode(bits).Perm()
}

func metadataOf(info *proto.FileInfo) map[string]string {
	if info.Details == nil || len(info.Details.Attributes) == 0 {
		return nil
	}
	metadata := map[string]string{}
	for name, value := range info.Details.Attributes {
		if key, found := strings.CutPrefix(name, metadataPrefix); found {
			metadata[key] = value
		}
	}
	return metadata
}

// fileQuery names a file as E2B does: the call has root's rights, and what it makes belongs to the user.
func (x *exchange) fileQuery(path string) proto.FileQuery {
	return proto.FileQuery{Path: x.fromHome(path), User: x.user, AsRoot: true, FromHome: true, Details: true}
}

func replyEntry(info *proto.FileInfo, err error) (entryReply, error) {
	return entryReply{entryOf(info)}, err
}

func stat(x *exchange, req pathRequest) (entryReply, error) {
	info, err := x.box.StatFile(x.ctx, x.fileQuery(req.Path))
	if errors.Is(err, proto.CodeNotDirectory) {
		err = proto.CodeFileNotFound.Errorf("%w", err) // The SDKs' exists would raise.
	}
	return replyEntry(info, err)
}

func makeDirectory(x *exchange, req pathRequest) (entryReply, error) {
	return replyEntry(x.box.MakeDirectory(x.ctx, x.fileQuery(req.Path)))
}

func move(x *exchange, req moveRequest) (entryReply, error) {
	if req.Source == "" || req.Destination == "" {
		return entryReply{}, proto.CodeInvalidRequest.Errorf("cannot move a file with no source or no destination")
	}
	q := x.fileQuery(req.Source)
	q.To = x.fromHome(req.Destination)
	return replyEntry(x.box.MoveFile(x.ctx, q))
}

func remove(x *exchange, req pathRequest) (empty, error) {
	if req.Path == "" {
		return empty{}, proto.CodeInvalidRequest.Errorf("cannot remove an empty path")
	}
	q := x.fileQuery(req.Path)
	q.Recursive = true
	if err := x.box.RemoveFile(x.ctx, q); !errors.Is(err, proto.CodeFileNotFound) {
		return empty{}, err
	}
	return empty{}, nil
}

func listDirectory(x *exchange, req listRequest) (entryList, error) {
	q := x.fileQuery(req.Path)
	q.Depth = int(req.Depth)
	files, err := x.box.ListFiles(x.ctx, q)
	list := entryList{make([]*entry, len(files))}
	for i := range files {
		list.Entries[i] = entryOf(&files[i])
	}
	return list, err
}
