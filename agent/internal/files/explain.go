package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// errSpecial is the kernel's own answer to opening a socket.
const errSpecial = syscall.ENXIO

// A cause is what an errno means to a caller.
type cause struct {
	code proto.Code
	// message replaces the system's own, where that would mislead.
	message, hint string
}

var causes = map[syscall.Errno]cause{
	syscall.ENOENT:       {proto.CodeFileNotFound, "the sandbox has no such file or directory", "check the path; a relative one starts where commands do"},
	syscall.EISDIR:       {proto.CodeIsDirectory, "it is a directory", "name a file, or move the tree as an archive"},
	syscall.ENOTDIR:      {proto.CodeNotDirectory, "it, or a part of its path, is not a directory", "check the path"},
	syscall.EEXIST:       {proto.CodeNotDirectory, "a link that leads nowhere is in the way", "remove the link"},
	syscall.ENOTEMPTY:    {proto.CodeNotEmpty, "the directory is not empty", "remove it recursively"},
	errSpecial:           {proto.CodeSpecialFile, "it is a pipe, a socket or a device", "use a command, with a timeout"},
	syscall.EAGAIN:       {proto.CodeSpecialFile, "it would keep the agent waiting", "use a command, with a timeout"},
	syscall.EACCES:       {proto.CodePermissionDenied, "", "act as another user, or change the permissions"},
	syscall.EPERM:        {proto.CodePermissionDenied, "", "act as another user, or change the permissions"},
	syscall.EBUSY:        {proto.CodePermissionDenied, "it is a mount point", "change what is in it instead"},
	syscall.ETXTBSY:      {proto.CodePermissionDenied, "it is a program that is running", "remove it first, or end that program"},
	syscall.EROFS:        {proto.CodeReadOnly, "the file system is read-only", "use the workspace or a tmpfs"},
	syscall.ENOSPC:       {proto.CodeDiskFull, "the disk is full, or out of inodes", "remove files; an overwrite needs room for both copies"},
	syscall.EDQUOT:       {proto.CodeDiskFull, "the disk quota is used up", "remove files; an overwrite needs room for both copies"},
	syscall.EFBIG:        {proto.CodeTooLarge, "", "split the file"},
	syscall.ENOMEM:       {proto.CodeOutOfMemory, "", "kill a command, or remove files from a tmpfs"},
	syscall.EMFILE:       {proto.CodeOutOfDescriptors, "", "wait for commands to end, or kill some"},
	syscall.ENFILE:       {proto.CodeOutOfDescriptors, "", "wait for commands to end, or kill some"},
	syscall.ELOOP:        {proto.CodeInvalidRequest, "its links go round in a circle", "remove one of the links"},
	syscall.ENAMETOOLONG: {proto.CodeInvalidRequest, "", "use a shorter name"},
}

// explain names why a user could not verb path. An error that has a code keeps it.
func explain(verb, path string, user *process.User, err error) error {
	if _, named := errors.AsType[*proto.Error](err); named || err == nil {
		return err
	}
	// In a tree, the entry that failed says more than the top does.
	if failure, ok := errors.AsType[*fs.PathError](err); ok && filepath.IsAbs(failure.Path) && len(failure.Path) > len(path) {
		path = failure.Path
	}
	subject := fmt.Sprintf("cannot %s %.300q", verb, filepath.Clean(path))
	errno, _ := errors.AsType[syscall.Errno](err)
	known, ok := causes[errno]
	switch {
	case !ok:
		return fmt.Errorf("%s: %w", subject, err)
	case known.message != "":
		return known.code.Errorf("%s: %s", subject, known.message).WithHint("%s", known.hint)
	case known.code == proto.CodePermissionDenied:
		subject += " as user " + user.Name
	}
	return known.code.Errorf("%s: %w", subject, errno).WithHint("%s", known.hint)
}
