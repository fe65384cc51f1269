package process

import (
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A User is who a process runs as.
type User struct {
	UID, GID int
	// Groups are the supplementary groups.
	Groups []int
	// Name is the number, and Home is /, for a user with no passwd entry.
	Name, Home string
}

// IsAgent reports whether u is who the agent runs as, so that nothing need be switched.
func (u *User) IsAgent() bool { return u.UID == agentUID && u.GID == agentGID }

var agentUID, agentGID = os.Geteuid(), os.Getegid()

// lookupUser reads NAME, UID, NAME:GROUP or UID:GID as Docker does. A number needs no entry.
func lookupUser(spec string) (*User, error) {
	name, group, _ := strings.Cut(strings.TrimSpace(spec), ":")
	if name == "" || name == "root" {
		name = "0"
	}
	u := &User{Name: name, Home: "/"}
	uid, numeric := parseID(name)
	lookup := user.Lookup
	if numeric {
		u.UID, lookup = uid, user.LookupId
	}
	entry, err := lookup(name)
	switch {
	case err == nil:
		u.Name, u.Home = entry.Username, entry.HomeDir
		u.UID, _ = parseID(entry.Uid)
		u.GID, _ = parseID(entry.Gid)
		ids, _ := entry.GroupIds() // an image need not have /etc/group
		for _, id := range ids {
			if gid, ok := parseID(id); ok {
				u.Groups = append(u.Groups, gid)
			}
		}
	case !numeric:
		return nil, proto.CodeUserNotFound.Errorf("cannot find user %.100q in the sandbox's /etc/passwd", name).
			WithHint("name a user that the image has, or give a number such as 1000:1000")
	case u.UID == agentUID:
		u.GID = agentGID
	}
	if group != "" {
		u.Groups = nil
		if u.GID, err = lookupGroup(group); err != nil {
			return nil, err
		}
	}
	return u, nil
}

func lookupGroup(name string) (int, error) {
	if gid, ok := parseID(name); ok {
		return gid, nil
	}
	entry, err := user.LookupGroup(name)
	if err != nil {
		return 0, proto.CodeUserNotFound.Errorf("cannot find group %.100q in the sandbox's /etc/group", name).
			WithHint("name a group that the image has, or give a number such as 1000:1000")
	}
	gid, _ := parseID(entry.Gid)
	return gid, nil
}

func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 31)
	return int(id), err == nil
}

// asUser runs call with the real and file system ids of another user, on this thread
// alone. Root in a container lacks the capabilities to read the counters or set the
// limits of another user's process, but may become that user.
func asUser(uid, gid int, call func() error) error {
	if agentUID != 0 || uid == agentUID && gid == agentGID {
		return call()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer setThreadIDs(agentUID, agentGID) //nolint:errcheck // going back to the effective ids is always allowed
	if err := setThreadIDs(uid, gid); err != nil {
		return fmt.Errorf("cannot act as user %d: %w", uid, err)
	}
	return call()
}

// setThreadIDs makes bare system calls, since Go's wrappers change every thread.
func setThreadIDs(uid, gid int) error {
	const keep = ^uintptr(0)
	// Setresuid would reset this id too, but without giving back root's rights over files.
	if err := unix.Setfsuid(agentUID); err != nil {
		return err
	}
	for _, set := range [][2]int{{unix.SYS_SETRESGID, gid}, {unix.SYS_SETRESUID, uid}} {
		if _, _, errno := unix.RawSyscall(uintptr(set[0]), uintptr(set[1]), keep, keep); errno != 0 {
			return errno
		}
	}
	if err := unix.Setfsgid(gid); err != nil {
		return err
	}
	return unix.Setfsuid(uid)
}
