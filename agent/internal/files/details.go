package files

import (
	"context"
	"errors"
	"maps"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// attributePrefix marks the extended attributes that belong to users. The others carry rights.
	attributePrefix = "user."
	// maxAttributes bounds the names and values of one file, in a reply and in a request.
	maxAttributes = 16 << 10
	// maxAccounts bounds the names that one call remembers.
	maxAccounts = 256
)

// describe describes a file, with its details if they are wanted.
func (a *actor) describe(path string, follow, details bool) (*proto.FileInfo, error) {
	info, err := describe(path, follow)
	if err != nil || !details {
		return info, err
	}
	info.Details = &proto.FileDetails{Owner: a.nameOf(accountID{id: info.UID}), Group: a.nameOf(accountID{id: info.GID, group: true})}
	if info.Type != proto.FileSymlink {
		for name, value := range attributesOf(path) {
			if info.Details.Attributes == nil {
				info.Details.Attributes = map[string]string{}
			}
			info.Details.Attributes[filename.Encode(name)] = filename.Encode(value)
		}
	} else if resolved, err := filepath.EvalSymlinks(path); err == nil {
		if target, err := describe(resolved, false); err == nil {
			info.Details.ResolvedPath, info.Details.ResolvedType, info.Details.ResolvedMode = target.Path, target.Type, target.Mode
		}
	}
	return info, nil
}

// An accountID is the number of a user or of a group.
type accountID struct {
	id    int
	group bool
}

func (a *actor) nameOf(account accountID) string {
	if name, known := a.names[account]; known {
		return name
	}
	name := strconv.Itoa(account.id)
	if account.group {
		if entry, err := user.LookupGroupId(name); err == nil {
			name = entry.Name
		}
	} else if entry, err := user.LookupId(name); err == nil {
		name = entry.Username
	}
	if a.names == nil || len(a.names) == maxAccounts {
		a.names = map[accountID]string{}
	}
	a.names[account] = human.Cut(name, unix.NAME_MAX)
	return a.names[account]
}

// attributesOf returns those of a file's attributes that can be read, as far as they fit in maxAttributes.
func attributesOf(path string) map[string]string {
	size, err := unix.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	names, room := make([]byte, size), make([]byte, maxAttributes)
	if size, err = unix.Listxattr(path, names); err != nil {
		return nil
	}
	found := map[string]string{}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		if !strings.HasPrefix(name, attributePrefix) || len(name) >= len(room) {
			continue
		}
		if n, err := unix.Getxattr(path, name, room[len(name):]); err == nil {
			found[name], room = string(room[len(name):][:n]), room[len(name)+n:]
		}
	}
	return found
}

// SetAttributes changes a file's extended attributes, and describes it with its details. It follows a link.
func (s *System) SetAttributes(ctx context.Context, q proto.FileQuery, req proto.AttributesRequest) (info *proto.FileInfo, err error) {
	size, names := 0, slices.Sorted(maps.Keys(req.Set))
	for _, name := range slices.Concat(names, req.Remove) {
		if size += len(name) + len(req.Set[name]); !strings.HasPrefix(name, attributePrefix) || name == attributePrefix || len(name) > unix.NAME_MAX || strings.Contains(name, "\x00") {
			return nil, proto.CodeInvalidRequest.Errorf("cannot use %.300q as the name of an attribute", name).
				WithHint("use at most %d bytes, and start with %q", unix.NAME_MAX, attributePrefix)
		}
	}
	if size > maxAttributes {
		return nil, proto.CodeTooLarge.Errorf("cannot set more than %s of attributes", human.Size(maxAttributes)).WithHint("keep larger data in a file")
	}
	err = s.do(ctx, "set attributes on", q, func(a *actor, path string) error {
		for _, name := range req.Remove {
			if err := unix.Removexattr(path, filename.Decode(name)); err != nil && !errors.Is(err, unix.ENODATA) {
				return explainAttribute(path, err)
			}
		}
		for _, name := range names {
			if err := unix.Setxattr(path, filename.Decode(name), []byte(filename.Decode(req.Set[name])), 0); err != nil {
				return explainAttribute(path, err)
			}
		}
		info, err = a.describe(path, true, true)
		return err
	})
	return info, err
}

// explainAttribute names the failures that mean something else here than they do for a file's content.
func explainAttribute(path string, err error) error {
	switch {
	case errors.Is(err, unix.ENOTSUP):
		return proto.CodeUnsupported.Errorf("cannot set attributes on %.300q: its file system keeps none", path).WithHint("use a file outside a tmpfs")
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.E2BIG):
		return proto.CodeTooLarge.Errorf("cannot set attributes on %.300q: its file system has no room for them", path).WithHint("ext4 keeps about 4 KiB for each file")
	}
	return err
}
