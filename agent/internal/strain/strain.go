// Package strain uses a stated amount of one resource, and exits. The supervisor's doctor runs it
// in a sandbox that has no other program, to see each limit hold. Every job has a bound of its own,
// so it does no harm where the limit does not.
package strain

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Run does the job that args name: memory BYTES, processes COUNT, cpu MILLISECONDS or disk BYTES FILE.
// The job cpu prints for how long it had a processor.
func Run(args []string) error {
	if len(args) < 2 {
		return errUsage
	}
	amount, err := strconv.Atoi(args[1])
	switch job, rest := args[0], args[2:]; {
	case err != nil || amount <= 0:
		return errUsage
	case job == "memory" && len(rest) == 0:
		return touch(amount)
	case job == "processes" && len(rest) == 0:
		return fork(amount)
	case job == "cpu" && len(rest) == 0:
		began := time.Now()
		_, err := fmt.Println(spin(time.Duration(amount)*time.Millisecond, func() time.Duration { return time.Since(began) }))
		return err
	case job == "disk" && len(rest) == 1:
		return write(rest[0], amount)
	}
	return errUsage
}

var errUsage = errors.New("want memory BYTES, processes COUNT, cpu MILLISECONDS or disk BYTES FILE")

// hold is how long memory and processes are kept. Under gVisor the agent must look to see them.
const hold = 5 * time.Second

func touch(size int) error {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	for at := 0; at < len(memory); at += os.Getpagesize() {
		memory[at] = 1
	}
	time.Sleep(hold)
	return nil
}

// fork leaves count children that end by themselves. They run no program, since each Go program would add threads of its own.
func fork(count int) error {
	// On a slow host the first must still be there when the last is made.
	lifetime := unix.NsecToTimespec(int64(12 * hold))
	for made := range count {
		if errno := forkSleeper(&lifetime); errno != 0 {
			return fmt.Errorf("cannot start more than %d processes: %w", made, errno)
		}
	}
	return nil
}

// forkSleeper's child has none of the runtime's threads, so it may only make raw system calls.
//
//go:nosplit
//go:norace
func forkSleeper(lifetime *unix.Timespec) unix.Errno {
	child, _, errno := unix.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if errno == 0 && child == 0 {
		unix.RawSyscallNoError(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(lifetime)), 0, 0)
		unix.RawSyscallNoError(unix.SYS_EXIT_GROUP, 0, 0, 0)
	}
	return errno
}

// spin adds up the time between its looks at the clock, less the gaps in which it did not run.
// The kernel's own count would do, but gVisor's includes the time for which the host held it back.
func spin(d time.Duration, elapsed func() time.Duration) (ran time.Duration) {
	// This is far more than a look takes, and far less than the turn that the scheduler gives another process.
	const gap = 50 * time.Microsecond
	for last := time.Duration(0); last < d; {
		now := elapsed()
		if now-last < gap {
			ran += now - last
		}
		last = now
	}
	return ran
}

func write(path string, size int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	block := make([]byte, min(size, 1<<20))
	for left := size; left > 0 && err == nil; left -= len(block) {
		_, err = file.Write(block[:min(left, len(block))])
	}
	return errors.Join(err, file.Close())
}
