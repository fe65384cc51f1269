package link

import (
	"errors"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Peer is the process at the other end of a socket, by its ids on this side.
type Peer struct{ PID, UID int }

func peerOf(conn *net.UnixConn) (Peer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return Peer{}, err
	}
	var peer *unix.Ucred
	var peerErr error
	err = raw.Control(func(fd uintptr) {
		peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
	})
	if err := errors.Join(err, peerErr); err != nil {
		return Peer{}, err
	}
	return Peer{int(peer.Pid), int(peer.Uid)}, nil
}

// MayBeInit refuses a process that can be seen not to be PID 1 of its own namespace. One
// that is hidden, in another namespace or by the options of /proc, is let through.
func MayBeInit(pid int) bool {
	status, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	if err != nil {
		return pid == 0 || !errors.Is(unix.Kill(pid, 0), unix.ESRCH)
	}
	for line := range strings.Lines(string(status)) {
		if strings.HasPrefix(line, "NSpid:") {
			return strings.HasSuffix(line, "\t1\n")
		}
	}
	return true
}
