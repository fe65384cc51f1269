package session

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// newFile sets the status flags first, so that the runtime polls a non-blocking descriptor.
func newFile(fd, flags int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags) // cannot fail on an open descriptor
	return os.NewFile(uintptr(fd), "session")
}

// setStatusFlags sets flags such as O_NONBLOCK, which every process that inherited the descriptor shares.
func setStatusFlags(file *os.File, flags int) {
	_ = process.Control(file, func(fd int) error { // the shell has ended
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
		return err
	})
}

func memoryFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("session", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "session"), nil
}

// overwrite replaces the content of a file in memory. It truncates last, which spares the kernel a new page.
func overwrite(file *os.File, content []byte) error {
	threads.Brief.Lock()
	defer threads.Brief.Unlock()
	_, err := file.Seek(0, io.SeekStart)
	if err == nil {
		conn, _ := file.SyscallConn() // fails only for a nil file
		written, errWrite := threads.Write(conn, content)
		err = cmp.Or(errWrite, file.Truncate(int64(written)))
	}
	if err != nil {
		return proto.CodeOutOfMemory.Errorf("cannot hand the command to the shell: %w", err).
			WithHint("kill a command, or remove files from a tmpfs")
	}
	return nil
}

// write sends a short line. It fails only if the shell has ended, which is noticed elsewhere.
func write(file *os.File, line string) {
	conn, _ := file.SyscallConn() // fails only for a nil file
	_, _ = threads.Write(conn, []byte(line))
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed already
	}
}

func cannotOpen(err error) error {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return proto.CodeOutOfDescriptors.Errorf("cannot open a session's files: %w", err).WithHint("close a session, or kill some commands")
	}
	return fmt.Errorf("cannot open a session's files: %w", err)
}
