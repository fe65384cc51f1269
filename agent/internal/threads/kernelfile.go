package threads

import (
	"bytes"
	"os"
	"strconv"
	"syscall"
	"unsafe"
)

// A KernelFile is a small file of /proc or /sys that is kept open, so that reading
// it takes one system call that cannot block, and no free descriptor. A nil
// KernelFile stands for one that this kernel lacks, and reads as empty.
type KernelFile struct {
	file *os.File
	fd   uintptr
}

// OpenKernelFile returns nil if path cannot be read.
func OpenKernelFile(path string) *KernelFile {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return &KernelFile{file: os.NewFile(uintptr(fd), path), fd: uintptr(fd)}
}

// Read returns the file's present content, as far as it fits in buffer.
func (f *KernelFile) Read(buffer []byte) []byte {
	if f == nil {
		return nil
	}
	n, _, errno := syscall.RawSyscall6(syscall.SYS_PREAD64, f.fd, uintptr(unsafe.Pointer(unsafe.SliceData(buffer))), uintptr(len(buffer)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return buffer[:n]
}

// Number is [Field] of the file's first 512 bytes.
func (f *KernelFile) Number(key string) int64 {
	var buffer [512]byte
	return Field(f.Read(buffer[:]), key)
}

// Field returns the number that follows key at the start of a line, or the first
// number if key is empty. It is zero where there is none, as for a limit of "max".
func Field(text []byte, key string) int64 {
	// An iterator would move every caller's buffer to the heap.
	for len(text) > 0 {
		var line []byte
		line, text, _ = bytes.Cut(text, []byte("\n"))
		rest, found := bytes.CutPrefix(line, []byte(key))
		if !found || key != "" && !bytes.HasPrefix(rest, []byte(" ")) {
			continue
		}
		word, _, _ := bytes.Cut(bytes.TrimSpace(rest), []byte(" "))
		n, err := strconv.ParseInt(string(word), 10, 64)
		if err != nil {
			return 0
		}
		return n
	}
	return 0
}
