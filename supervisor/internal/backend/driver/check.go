package driver

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Below minFreeSpace the next writes may fail. Below lowFreeSpace, one more image or log could use up the rest.
const (
	minFreeSpace = 32 << 20
	lowFreeSpace = 1 << 30
)

// Verdict makes a check that passes with a message, or fails with an error and its hint.
func Verdict(name, passed string, err error) proto.Check {
	if failure := proto.ErrorOf(err); failure != nil {
		return proto.Check{Name: name, Status: proto.CheckFailed, Message: failure.Message, Hint: failure.Hint}
	}
	return proto.Check{Name: name, Status: proto.CheckOK, Message: passed}
}

// CheckFreeSpace judges the free space at dir. fix says how to make more.
func CheckFreeSpace(name, dir, fix string) (proto.Check, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return proto.Check{}, fmt.Errorf("cannot measure %s: %w", dir, err)
	}
	return freeSpaceCheck(name, dir, fix, &disk), nil
}

func freeSpaceCheck(name, dir, fix string, disk *unix.Statfs_t) proto.Check {
	free := int64(disk.Bavail) * disk.Bsize
	check := proto.Check{Name: name, Status: proto.CheckFailed, Message: fmt.Sprintf("%s has only %s free", dir, human.Size(free)), Hint: fix}
	switch {
	case disk.Files > 0 && disk.Ffree == 0:
		check.Message, check.Hint = dir+" has no free inodes", "remove files from that file system"
	case free >= lowFreeSpace:
		check.Status, check.Message, check.Hint = proto.CheckOK, fmt.Sprintf("%s has %s free", dir, human.Size(free)), ""
	case free >= minFreeSpace:
		check.Status = proto.CheckWarning
	}
	return check
}
