package daemon

import (
	"reflect"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unmapProgram drops the program's code and constants from the agent's resident set;
// they come back from the page cache as they are used. The libraries' initializers have
// touched a megabyte that is never needed again, and that the OOM killer would count.
func unmapProgram() {
	// Unlike other read-only parts of a program, these two are never relocated.
	code, constant := reflect.ValueOf(unmapProgram).Pointer(), uintptr(unsafe.Pointer(unsafe.StringData(usage)))
	self, _ := procfs.Self()
	mappings, _ := self.ProcMaps() // with none, the pages stay
	for _, m := range mappings {
		holds := func(address uintptr) bool { return m.StartAddr <= address && address < m.EndAddr }
		if !m.Perms.Write && m.Inode != 0 && (holds(code) || holds(constant)) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
		}
	}
}
