package archive

import (
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// openUnnamed fails on a file system without O_TMPFILE, such as NFS, or overlayfs before Linux 6.10.
func openUnnamed(dir *os.Root) (*os.File, error) {
	return dir.OpenFile(".", os.O_RDWR|unix.O_TMPFILE, 0o600)
}

// link gives a file from openUnnamed a name.
func link(file *os.File, dir *os.Root, name string) error {
	opened, err := dir.OpenFile(".", unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer opened.Close()
	if err := unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), int(opened.Fd()), name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return &fs.PathError{Op: "link", Path: name, Err: err}
	}
	return nil
}
