package forkexec

import (
	"errors"
	"io"
	"os"
	"regexp"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// run starts a child whose descriptor 1 is a pipe, and returns what it wrote there.
func run(t *testing.T, attr Attr) string {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	attr.Files = append([]int{0, int(w.Fd()), 2}, attr.Files...)
	pid, err := Start(&attr)
	if _ = w.Close(); err != nil {
		t.Fatal(err)
	}
	printed, _ := io.ReadAll(r)
	var status unix.WaitStatus
	if _, err := unix.Wait4(pid, &status, 0, nil); err != nil || status != 0 {
		t.Fatalf("the child ended with %v, %v", status, err)
	}
	return string(printed)
}

func TestChildStartsAsAsked(t *testing.T) {
	got := run(t, Attr{
		Path: "/bin/sh", Dir: "/usr", Env: []string{"A=b c", "PATH=/usr/bin:/bin"}, Idle: true, Files: []int{0},
		Argv:   []string{"sh", "-c", `echo "$A $PWD"; test "$(cut -d' ' -f6 /proc/$$/stat)" = $$ && echo leader; test -e /proc/$$/fd/3 && echo open; cut -d' ' -f41 /proc/$$/stat; exec cat /proc/self/limits /proc/self/status`},
		Limits: map[int]unix.Rlimit{unix.RLIMIT_LOCKS: {Cur: 7, Max: 9}},
	})
	for _, want := range []string{`^b c /usr\nleader\nopen\n5\n`, `Max file locks +7 +9 `, `SigBlk:\s0+\n`, `SigIgn:\s0+\n`} {
		if !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("no match for %q in:\n%s", want, got)
		}
	}
	var own unix.Rlimit
	if _ = unix.Getrlimit(unix.RLIMIT_LOCKS, &own); own.Max == 9 {
		t.Error("the parent's limit was lowered too")
	}
}

func TestFailureIsTheKernelsAndLeavesNoChild(t *testing.T) {
	for want, attr := range map[unix.Errno]Attr{
		unix.ENOENT:  {Path: "/no/such/program", Dir: "/"},
		unix.ENOTDIR: {Path: "/bin/sh", Dir: "/bin/sh"},
		unix.EACCES:  {Path: "/", Dir: "/"},
		unix.EINVAL:  {Path: "/bin/sh", Dir: "/", Env: []string{"A=\x00"}},
		unix.ENOTTY:  {Path: "/bin/sh", Dir: "/", Terminal: true, Files: []int{devNull(t)}},
	} {
		if _, err := Start(&attr); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := unix.Wait4(-1, nil, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a child is left: %v", err)
	}
}

func devNull(t *testing.T) int {
	fd, err := syscall.Open(os.DevNull, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return fd
}

// BenchmarkStart runs true, beside the standard library doing the same.
func BenchmarkStart(b *testing.B) {
	const path = "/bin/true"
	for name, start := range map[string]func() (int, error){
		"forkexec": func() (int, error) { return Start(&Attr{Path: path, Argv: []string{path}, Dir: "/"}) },
		"syscall": func() (int, error) {
			return syscall.ForkExec(path, []string{path}, &syscall.ProcAttr{Dir: "/", Sys: &syscall.SysProcAttr{Setsid: true}})
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				pid, err := start()
				if err != nil {
					b.Fatal(err)
				}
				_, _ = unix.Wait4(pid, nil, 0, nil)
			}
		})
	}
}
