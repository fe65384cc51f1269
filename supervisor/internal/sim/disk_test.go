package sim

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// disksVariable names the directory for disks, in the process that has a mount namespace of its own.
const disksVariable = "BULKHEAD_SIM_DISKS"

// TestMain runs the tests again in a mount namespace, where they can mount disks that end with the process.
func TestMain(m *testing.M) {
	if os.Getenv(disksVariable) != "" {
		os.Exit(m.Run())
	}
	err := runInMountNamespace()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	} else if err != nil {
		fmt.Fprintf(os.Stderr, "cannot run in a mount namespace: %v\nrun as root, or allow unprivileged user namespaces\n", err)
		os.Exit(1)
	}
}

func runInMountNamespace() error {
	dir, err := os.MkdirTemp("", "bulkhead-sim")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	// A panic then prints its goroutine's labels, which name the seed.
	tests.Env = append(os.Environ(), disksVariable+"="+dir, "GODEBUG=tracebacklabels=1,"+os.Getenv("GODEBUG"))
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		tests.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return tests.Run()
}

// A disk is a state directory on a tmpfs of its own, so it can really be full, and a sync costs nothing.
type disk string

const diskSize = 1 << 30

func newDisk() (disk, error) {
	dir, err := os.MkdirTemp(os.Getenv(disksVariable), "disk")
	if err != nil {
		return "", err
	}
	return disk(dir), unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", diskSize))
}

func (d disk) path(name string) string { return filepath.Join(string(d), name) }

func (d disk) remove() error {
	return errors.Join(unix.Unmount(string(d), unix.MNT_DETACH), os.Remove(string(d)))
}

func (d disk) resize(size uint64) error {
	return unix.Mount("", string(d), "", unix.MS_REMOUNT, fmt.Sprint("size=", size))
}

func (d disk) space() (used, size uint64, err error) {
	var stat unix.Statfs_t
	err = unix.Statfs(string(d), &stat)
	return (stat.Blocks - stat.Bfree) * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), err
}

// fill shrinks the disk to what it holds, so only removing a file makes room. Nothing may write meanwhile.
func (d disk) fill() error {
	used, _, err := d.space()
	return errors.Join(err, d.resize(max(used, 1))) // A size of zero means no limit.
}

// clone returns a disk with the same files and size. Nothing may write meanwhile.
func (d disk) clone() (disk, error) {
	next, err := newDisk()
	if err != nil {
		return "", err
	}
	err = fs.WalkDir(os.DirFS(string(d)), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(next.path(name), 0o700)
		}
		return copyFile(next.path(name), d.path(name))
	})
	_, size, sizeErr := d.space()
	used, _, usedErr := next.space() // The copy has no holes, so it can be the larger.
	return next, errors.Join(err, sizeErr, usedErr, next.resize(max(size, used)))
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer target.Close()
	// The store's reserve is space that was never written, and is far cheaper to allocate than to copy.
	if _, err := source.Seek(0, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
		size, err := source.Seek(0, io.SeekEnd)
		if err != nil || size == 0 {
			return err
		}
		return unix.Fallocate(int(target.Fd()), 0, 0, size)
	}
	_, err = io.Copy(target, io.NewSectionReader(source, 0, diskSize))
	return err
}

// zero overwrites a stretch of a file. from and to are fractions of its size.
func (d disk) zero(name string, from, to float64) error {
	content, err := os.ReadFile(d.path(name))
	if err != nil {
		return err
	}
	const page = 4 << 10
	pages := float64(len(content) / page)
	clear(content[int(from*pages)*page : min(int(to*pages+1)*page, len(content))])
	return os.WriteFile(d.path(name), content, 0o600)
}
