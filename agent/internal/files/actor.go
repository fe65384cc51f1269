package files

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An actor makes one call's system calls as a user: the kernel checks that user's rights, and
// that user owns what is made. It gives up its thread and its place in the gate whenever it
// waits for the client, so a stalled client holds neither.
type actor struct {
	system *System
	// user is nil for the agent itself.
	user *process.User
	// asRoot keeps the agent's rights over files while it acts, so the user only owns what is made.
	asRoot bool
	// names holds the owners and groups that have been looked up.
	names  map[accountID]string
	ctx    context.Context // stored, since Read and Write take no context
	inGate bool
}

func (a *actor) isAgent() bool { return a.user == nil || a.user.IsAgent() }

// act runs call as the user.
func (a *actor) act(call func() error) error {
	err := a.enter()
	defer a.leave()
	if err != nil {
		return err
	}
	return call()
}

// enter switches to the user even if it gets no place in the gate, since cleaning up must be done as that user too.
func (a *actor) enter() error {
	err := a.system.gate.Enter(a.ctx)
	if a.inGate = err == nil; a.isAgent() {
		return err
	}
	runtime.LockOSThread()
	if switchErr := setThreadIDs(a.user.UID, a.user.GID, a.user.Groups); switchErr != nil {
		return proto.CodePermissionDenied.Errorf("cannot act as user %s: the agent runs as user %d and may not switch", a.user.Name, os.Geteuid()).
			WithHint("leave the user out, or create the sandbox with that user")
	}
	if a.asRoot {
		return cmp.Or(raiseCapabilities(), err)
	}
	return err
}

// raiseCapabilities gives this thread back the rights that it lost with its switch from root.
func raiseCapabilities() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	for i := range sets {
		sets[i].Effective = sets[i].Permitted
	}
	return unix.Capset(&header, &sets[0])
}

func (a *actor) leave() {
	if !a.isAgent() {
		_ = setThreadIDs(os.Geteuid(), os.Getegid(), a.system.ownGroups) // if this is refused, so was the switch
		runtime.UnlockOSThread()
	}
	if a.inGate {
		a.system.gate.Leave()
	}
}

// setThreadIDs changes this thread alone, which Go's wrapper of setgroups would not.
func setThreadIDs(uid, gid int, groups []int) error {
	ids := make([]uint32, len(groups))
	for i, group := range groups {
		ids[i] = uint32(group)
	}
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(ids)), uintptr(unsafe.Pointer(unsafe.SliceData(ids))), 0); errno != 0 {
		return errno
	}
	// These two report no failure. Asking again tells what they did.
	_, _ = unix.Setfsgid(gid), unix.Setfsuid(uid)
	if now, _ := unix.SetfsuidRetUid(uid); now != uid {
		return unix.EPERM
	}
	return nil
}

// A clientIO is a read from the client or a write to it.
type clientIO func([]byte) (int, error)

func (call clientIO) Read(p []byte) (int, error)  { return call(p) }
func (call clientIO) Write(p []byte) (int, error) { return call(p) }

func (a *actor) reader(client io.Reader) io.Reader { return a.outsideGate(client.Read) }
func (a *actor) writer(client io.Writer) io.Writer { return a.outsideGate(client.Write) }

func (a *actor) outsideGate(call clientIO) clientIO {
	return func(p []byte) (n int, err error) {
		a.leave()
		defer func() {
			if enterErr := a.enter(); enterErr != nil {
				err = enterErr
			}
		}()
		return call(p)
	}
}
