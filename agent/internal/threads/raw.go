package threads

import (
	"io"
	"syscall"
	"unsafe"
)

// ReadNow reads from a non-blocking descriptor, and returns EAGAIN if nothing is there.
func ReadNow(fd uintptr, p []byte) (int, error) {
	n, err := transfer(syscall.SYS_READ, fd, p)
	if n == 0 && err == nil && len(p) > 0 {
		return 0, io.EOF
	}
	return n, err
}

// Read is Read on a socket, pipe or terminal that the runtime polls.
func Read(conn syscall.RawConn, p []byte) (n int, err error) {
	if waitErr := conn.Read(func(fd uintptr) bool {
		n, err = ReadNow(fd, p)
		return err != syscall.EAGAIN //nolint:errorlint // a bare errno
	}); waitErr != nil {
		return 0, waitErr
	}
	return n, err
}

// Write is Write on a socket, pipe or terminal that the runtime polls.
func Write(conn syscall.RawConn, p []byte) (written int, err error) {
	if waitErr := conn.Write(func(fd uintptr) bool {
		for err = nil; written < len(p) && err == nil; {
			var n int
			n, err = transfer(syscall.SYS_WRITE, fd, p[written:])
			written += n
		}
		return err != syscall.EAGAIN //nolint:errorlint // a bare errno
	}); waitErr != nil {
		return written, waitErr
	}
	return written, err
}

func transfer(call, fd uintptr, p []byte) (int, error) {
	for {
		n, _, errno := syscall.RawSyscall(call, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)))
		if errno == 0 {
			return int(n), nil
		}
		if errno != syscall.EINTR {
			return 0, errno
		}
	}
}

// Peek reports how many bytes, at most one, a socket has ready, and leaves them there.
func Peek(fd uintptr) (int, error) {
	var one [1]byte
	n, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&one)), 1, syscall.MSG_PEEK|syscall.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Readable reports whether a descriptor has bytes ready, and leaves them there.
func Readable(fd uintptr) bool {
	var ready int32
	_, _, errno := syscall.RawSyscall(syscall.SYS_IOCTL, fd, syscall.TIOCINQ, uintptr(unsafe.Pointer(&ready)))
	return errno == 0 && ready > 0
}
