package process

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// lookPath finds a program as a shell in dir would. exec.LookPath knows only the
// agent's own PATH and directory.
func lookPath(name, searchPath, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	notExecutable := ""
	for entry := range strings.SplitSeq(searchPath, ":") {
		path := within(dir, filepath.Join(entry, name))
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if stat.Mode&0o111 != 0 {
			return path, nil
		}
		notExecutable = path
	}
	if notExecutable != "" {
		return notExecutable, nil // the kernel says why
	}
	err := proto.CodeProgramNotFound.Errorf("cannot find the program %.200q in the sandbox's PATH", name)
	if strings.ContainsAny(name, " \n|&;<>$") {
		return "", err.WithHint("give the program and each argument as a word of its own, or run shell text with sh -c")
	}
	return "", err.WithHint("check its spelling, install it, or give its full path")
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// explainStart names why a process did not start. The kernel gives one errno for
// the fork, the change of user and directory, and the exec.
func explainStart(err error, path, dir string, u *User) error {
	errno, ok := errors.AsType[unix.Errno](err)
	if !ok {
		return err
	}
	if shortage := explainShortage(errno); shortage != nil {
		return shortage
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return proto.CodeCwdNotFound.Errorf("cannot start in %.200q: the sandbox has no such directory", dir).
			WithHint("make the directory first, or start in another")
	}
	info, statErr := os.Stat(within(dir, path))
	switch {
	case errno == unix.E2BIG:
		return proto.CodeTooLarge.Errorf("cannot run %.200q: its arguments and environment are too long for the kernel", path).
			WithHint("pass long text on stdin or in a file")
	case errno == unix.EPERM && !u.IsAgent():
		return proto.CodePermissionDenied.Errorf("cannot run as user %s: the agent runs as user %d and may not switch", u.Name, agentUID).
			WithHint("leave the user out, or create the sandbox with that user")
	case errno == unix.EACCES && asUser(u.UID, u.GID, func() error { return unix.Access(dir, unix.X_OK) }) != nil:
		return proto.CodePermissionDenied.Errorf("cannot start in %.200q: user %s may not enter it", dir, u.Name).
			WithHint("start in another directory, or as another user")
	case statErr != nil && errno != unix.EACCES:
		return proto.CodeProgramNotFound.Errorf("cannot find the program %.200q: %w", path, errno).WithHint("check its path")
	case errno == unix.ENOENT:
		return proto.CodeProgramNotFound.Errorf("cannot run %.200q: the interpreter or loader that it names is missing", path).
			WithHint("check its #! line, for a Windows line ending too, or build it for this image")
	case errno == unix.ENOEXEC:
		return proto.CodeNotExecutable.Errorf("cannot run %.200q: it is not a program for this machine", path).
			WithHint("if it is a script, give it a #! line or run it with its interpreter")
	case statErr == nil && info.IsDir():
		return proto.CodeNotExecutable.Errorf("cannot run %.200q: it is a directory", path).WithHint("name a program")
	}
	return proto.CodeNotExecutable.Errorf("cannot run %.200q: %w", path, errno).
		WithHint("make it executable with chmod +x, on a file system that allows programs")
}

// explainShortage returns nil unless err says that the sandbox ran out of something.
func explainShortage(err error) error {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return proto.CodePIDLimit.Errorf("cannot start a process: the sandbox is at its PID limit").
			WithHint("list the processes and kill a command; neither needs a free PID")
	case errors.Is(err, unix.ENOMEM):
		return proto.CodeOutOfMemory.Errorf("cannot start a process: the sandbox is out of memory").
			WithHint("kill a command, or remove files from a tmpfs")
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return proto.CodeOutOfDescriptors.Errorf("cannot start a process: the agent has no file descriptors to spare").
			WithHint("wait for commands to end or kill some, with what they left in the background")
	}
	return nil
}
