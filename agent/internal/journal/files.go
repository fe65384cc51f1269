package journal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var logNames = []proto.LogName{proto.LogCommand, proto.LogAccess, proto.LogAgent}

// generations is how many files a log has: NAME, then NAME.1 and older.
const generations = 4

// files are the logs on disk. Commands may be able to remove, replace or fill any of them.
type files struct {
	dir       string
	fileLimit int64

	// mu is held for each system call, so that the journal needs one thread.
	mu   sync.Mutex
	open map[proto.LogName]*os.File
}

func newFiles(dir string, budget int64) *files {
	return &files{dir: dir, fileLimit: budget / int64(len(logNames)) / generations, open: map[proto.LogName]*os.File{}}
}

func (f *files) path(name proto.LogName, generation int) string {
	path := filepath.Join(f.dir, string(name))
	if generation > 0 {
		path += "." + strconv.Itoa(generation)
	}
	return path
}

// openRegular follows no link and never waits for the other end of a pipe.
func openRegular(path string, flags int) (*os.File, error) {
	file, err := os.OpenFile(path, flags|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return file, nil
}

// nextBoot returns a name that sorts after the last boot's, even if the clock has been set back.
func (f *files) nextBoot(now time.Time) string {
	const digits = 16
	boot := now.UnixNano()
	if f.dir != "" && os.MkdirAll(f.dir, 0o750) == nil {
		if file, err := openRegular(filepath.Join(f.dir, "boot"), os.O_RDWR|os.O_CREATE); err == nil {
			defer file.Close()
			text, _ := io.ReadAll(io.LimitReader(file, digits))
			if last, err := strconv.ParseInt(string(text), 16, 63); err == nil {
				boot = max(boot, last+1)
			}
			_, _ = file.WriteAt(fmt.Appendf(nil, "%0*x\n", digits, boot), 0) // the clock nearly always does without it
		}
	}
	return fmt.Sprintf("%0*x", digits, boot)
}

// append writes whole lines to a log, and returns how many of them it could not.
func (f *files) append(name proto.LogName, lines []byte) (lost int64) {
	if f.dir == "" {
		return 0
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(lines) > 0 {
		file, size, err := f.current(name)
		if err != nil {
			break
		}
		fits := max(0, min(int64(len(lines)), f.fileLimit-size))
		n := bytes.LastIndexByte(lines[:fits], '\n') + 1
		if n == 0 && size > 0 {
			if f.rotate(name) != nil {
				break
			}
			continue
		}
		n = max(n, bytes.IndexByte(lines, '\n')+1)
		if _, err := file.Write(lines[:n]); err != nil {
			_ = file.Truncate(size) // leave no half line
			break
		}
		lines = lines[n:]
	}
	return int64(bytes.Count(lines, []byte("\n")))
}

// current returns a log's newest file, which it makes again if that has been removed.
func (f *files) current(name proto.LogName) (*os.File, int64, error) {
	var stat syscall.Stat_t
	if file := f.open[name]; file != nil {
		if syscall.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink > 0 {
			return file, stat.Size, nil
		}
		f.release(name)
	}
	if err := os.MkdirAll(f.dir, 0o750); err != nil {
		return nil, 0, err
	}
	file, err := openRegular(f.path(name, 0), os.O_RDWR|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return nil, 0, err
	}
	f.open[name] = file
	size, err := file.Seek(0, io.SeekEnd)
	// A power cut can leave half a line, which must not swallow the next.
	var end [1]byte
	if n, _ := file.ReadAt(end[:], size-1); n == 1 && end[0] != '\n' {
		n, err = file.WriteString("\n")
		size += int64(n)
	}
	return file, size, err
}

func (f *files) rotate(name proto.LogName) (err error) {
	f.release(name)
	for generation := generations - 1; generation > 0; generation-- {
		err = os.Rename(f.path(name, generation-1), f.path(name, generation))
	}
	return err // only the newest must exist
}

func (f *files) release(name proto.LogName) {
	if file := f.open[name]; file != nil {
		_ = file.Close()
		delete(f.open, name)
	}
}

func (f *files) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range logNames {
		f.release(name)
	}
}

// snapshot returns a reader of each log as it is now, oldest line first. Rotation does not disturb them.
func (f *files) snapshot() (logs []io.Reader, closeAll func()) {
	if f.dir == "" {
		return nil, func() {}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	var opened []*os.File
	for _, name := range logNames {
		var parts []io.Reader
		for generation := generations - 1; generation >= 0; generation-- {
			if file, err := openRegular(f.path(name, generation), os.O_RDONLY); err == nil {
				opened = append(opened, file)
				size, _ := file.Seek(0, io.SeekEnd)
				parts = append(parts, io.NewSectionReader(file, 0, min(size, max(2*f.fileLimit, DefaultBudget))))
			}
		}
		logs = append(logs, lockedReader{&f.mu, io.MultiReader(parts...)})
	}
	return logs, func() {
		for _, file := range opened {
			_ = file.Close()
		}
	}
}

type lockedReader struct {
	mu *sync.Mutex
	r  io.Reader
}

func (l lockedReader) Read(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.r.Read(p)
}
