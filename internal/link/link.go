// Package link lets a supervisor open connections to an agent that listens on nothing.
//
// The supervisor listens on a socket in a directory that the sandbox sees read-only, and
// the agent dials it once. For each connection the supervisor makes a socket pair and
// passes one end down that link. So the sandbox holds no socket file that a workload
// could remove or replace, and no token that it could steal.
package link

import (
	"fmt"
	"net"
	"os"
)

// network keeps message boundaries, so each message carries exactly one descriptor.
const network = "unixpacket"

// connOf takes over a socket's descriptor.
func connOf(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "link")
	defer file.Close()
	return net.FileConn(file)
}

// addressIn names a socket through its open directory, since an address may be no longer than 108 bytes.
func addressIn(dir *os.File, name string) *net.UnixAddr {
	return &net.UnixAddr{Net: network, Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name)}
}
