//go:build unix

package local

import (
	"os"
	"syscall"
)

// ownedByUser keeps calls from going to a socket that another user put in a shared directory.
func ownedByUser(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid()
}
