package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	bufferSize = 128 << 10
	// newDirectory and newFile are the modes of what is made without one being given.
	newDirectory, newFile = 0o755, 0o644
	// maxLinks is the kernel's own limit on links in one path.
	maxLinks = 40
)

// Read writes a file's content to w, as far as the file reached when it was opened.
func (s *System) Read(ctx context.Context, q proto.FileQuery, w io.Writer) error {
	return s.do(ctx, "read", q, func(a *actor, path string) error {
		info, err := regular(path) // before opening, since opening a device may set it off
		if err != nil {
			return err
		}
		// Some files of /proc look regular and yet wait for data, as would a pipe put here meanwhile.
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if isAgentsEnvironment(fd) {
			return unix.EACCES
		}
		var content io.Reader = impatient(fd)
		var opened unix.Stat_t
		if unix.Fstat(fd, &opened) == nil && opened.Size > 0 { // files of /proc give none
			content = io.LimitReader(content, opened.Size)
		}
		_, err = io.CopyBuffer(a.writer(w), content, make([]byte, min(max(info.Size(), 4096), bufferSize)))
		return err
	})
}

// An impatient descriptor fails where an os.File would wait.
type impatient int

func (fd impatient) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

// isAgentsEnvironment guards the token. The kernel hides it from commands, but not from the agent itself.
func isAgentsEnvironment(fd int) bool {
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) // then it is no file of /proc
	dir, found := strings.CutSuffix(path, "/environ")
	thread, err := strconv.Atoi(filepath.Base(dir))
	return found && err == nil && strings.HasPrefix(dir, "/proc/") && unix.Tgkill(os.Getpid(), thread, 0) == nil
}

func regular(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, unix.EISDIR
	case !info.Mode().IsRegular():
		return nil, errSpecial
	}
	return info, nil
}

// Write makes or replaces a file, with its parents, and writes through a link. The
// old file stays until all of content has come; its mode and owner are kept.
func (s *System) Write(ctx context.Context, q proto.FileQuery, content io.Reader) (info *proto.FileInfo, err error) {
	given, err := strconv.ParseUint(strings.TrimPrefix(q.Mode, "0o"), 8, 12)
	if err != nil && q.Mode != "" {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read %.40q as a mode", q.Mode).WithHint("give it in octal, such as 0644")
	}
	err = s.do(ctx, "write", q, func(a *actor, path string) error {
		old, err := regular(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		mode := uint32(newFile)
		if q.Mode != "" {
			mode = uint32(given)
		} else if old != nil {
			mode = rawStat(old).Mode & allModeBits
		}
		if err := replace(lastLink(path), old, mode, a.reader(content)); err != nil {
			return err
		}
		info, err = describe(path, true)
		return err
	})
	return info, err
}

// lastLink follows links at the end of path, even to a file that does not exist yet.
func lastLink(path string) string {
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if dir, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = dir + target
		}
		path = target
	}
	return path
}

func replace(path string, old fs.FileInfo, mode uint32, content io.Reader) error {
	parent, name := filepath.Split(path)
	if name == "" || name == "." || name == ".." {
		return unix.EISDIR
	}
	if err := os.MkdirAll(parent, newDirectory); err != nil {
		return err
	}
	dir, err := archive.OpenDir(parent)
	if err != nil {
		return err
	}
	defer dir.Close()
	return archive.Replace(dir, name, func(file *os.File) error {
		if _, err := io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, bufferSize)); err != nil {
			return err
		}
		if old != nil {
			_ = file.Chown(int(rawStat(old).Uid), int(rawStat(old).Gid)) // only root may give a file away
		}
		return unix.Fchmod(int(file.Fd()), mode)
	})
}

// Download writes a tar archive of a file or tree to w.
func (s *System) Download(ctx context.Context, q proto.FileQuery, w io.Writer) error {
	return s.do(ctx, "read", q, func(a *actor, path string) error {
		top := filepath.Base(filepath.Clean(path))
		if top == "/" {
			top = "."
		}
		if q.FollowLink {
			path = lastLink(path)
		}
		if info, err := describe(path, q.FollowLink); err != nil {
			return err
		} else if info.Type == proto.FileSpecial {
			return errSpecial
		}
		return archive.Pack(a.writer(w), path, top)
	})
}

// Upload unpacks a tar archive into a directory, which is made if need be.
func (s *System) Upload(ctx context.Context, q proto.FileQuery, r io.Reader) error {
	return s.do(ctx, "write", q, func(a *actor, path string) error {
		if err := os.MkdirAll(path, newDirectory); err != nil {
			return err
		}
		client := a.reader(r)
		if err := archive.Unpack(client, path, archive.Options{KeepSetID: true}); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, client) // padding, or the news that the transfer was cut
		return err
	})
}
