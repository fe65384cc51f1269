package files

import (
	"context"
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
		info, err := regular(path) // before opening, since opening a device can have effects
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
		var content io.Reader = nonBlocking(fd)
		var opened unix.Stat_t
		if unix.Fstat(fd, &opened) == nil && opened.Size > 0 { // files of /proc report no size
			content = io.LimitReader(content, opened.Size)
		}
		_, err = io.CopyBuffer(a.writer(w), content, make([]byte, min(max(info.Size(), 4096), bufferSize)))
		return err
	})
}

// A nonBlocking descriptor fails where an os.File would wait.
type nonBlocking int

func (fd nonBlocking) Read(p []byte) (int, error) {
	n, err := unix.Read(int(fd), p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

// isAgentsEnvironment guards the token. The kernel hides it from commands, but not from the agent itself.
func isAgentsEnvironment(fd int) bool {
	path, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(fd)) // if this fails, it is no file of /proc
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
		_, err := io.Copy(io.Discard, client) // the rest is padding, or shows that the transfer was cut
		return err
	})
}
