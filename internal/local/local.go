// Package local says where a supervisor listens by default, for it and its clients to agree.
package local

import (
	"os"
	"path/filepath"
	"strconv"
)

// SystemSocket is that of a supervisor that runs as root, or as the service.
const SystemSocket = "/run/bulkhead/bulkhead.sock"

// UserSocket is that of this user's own supervisor.
func UserSocket() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return filepath.Join(dir, "bulkhead", "bulkhead.sock")
	}
	return filepath.Join(os.TempDir(), "bulkhead-"+strconv.Itoa(os.Getuid()), "bulkhead.sock")
}

// Address finds the local supervisor: this user's own if there is one, else the system's.
func Address() string {
	if os.Getuid() != 0 && ownedByUser(UserSocket()) {
		return "unix://" + UserSocket()
	}
	return "unix://" + SystemSocket
}
