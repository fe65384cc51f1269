//go:build unix

package archive

import (
	"io/fs"
	"syscall"
)

const noFollow = syscall.O_NOFOLLOW

// sharedInode identifies a file that has several names.
func sharedInode(info fs.FileInfo) (id inode, shared bool) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Nlink < 2 {
		return id, false
	}
	return inode{uint64(stat.Dev), stat.Ino}, true //nolint:unconvert // its type differs between systems
}
