package e2e

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func filesHere(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(harness.Context(t), "sh", "-ec", script)
	cmd.Dir = dir
	return harness.Run(t, cmd).OK(t)
}

func filesSame(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// filesDrafts checks how many files with no name the agent has open in the workspace.
func filesDrafts(t *testing.T, sup *harness.Supervisor, box *harness.Sandbox, want int) func() error {
	pattern := fmt.Sprintf("/proc/%d/fd/*", sup.Inspect(t, box.Container(t)).State.Pid)
	return func() error {
		open, err := filepath.Glob(pattern)
		open = slices.DeleteFunc(open, func(fd string) bool {
			target, _ := os.Readlink(fd)
			return !strings.HasPrefix(target, "/workspace/") || !strings.HasSuffix(target, " (deleted)")
		})
		return agentWant(len(open) == want, "it has %d, %v", len(open), err)
	}
}

func TestFiles(t *testing.T) {
	t.Parallel()
	sup, here := harness.Shared(t), t.TempDir()
	box := sup.Create(t, harness.Debian, proto.Spec{User: "1000:1000", Tmpfs: []proto.Tmpfs{{Path: "/small", Size: 1 << 20}}})
	at := func(path string) proto.FileQuery { return proto.FileQuery{Path: path} }
	there := func(path string) string { return box.Name() + ":" + path }
	cp := func(t *testing.T, args ...string) harness.Output {
		t.Helper()
		cmd := sup.Command(t, append([]string{"cp"}, args...)...)
		cmd.Dir = here
		return harness.Run(t, cmd)
	}
	const survey = `find . -printf '%p %y %m %n %l\n' -type f -printf '%p %Ts\n' -exec cksum {} + | LC_ALL=C sort`
	filesHere(t, here, `mkdir -p t/d t/empty t/closed; ln -s d t/l; ln -s none t/x; printf 'a\0\377' >'t/d/é f'; ln 't/d/é f' t/hard
		printf '#!/bin/sh\nid -u\n' >t/run; chmod 700 t/run; touch -d 2001-01-01 t/run; chmod 750 t/closed`)
	tree := filesHere(t, here+"/t", survey)

	t.Run("an upload and its new parents belong to the user", func(t *testing.T) {
		cp(t, "t/run", there("new/dir/go")).OK(t)
		filesSame(t, box.Sh(t, "new/dir/go; stat -c '%u:%g %a' new new/dir new/dir/go"), "1000\n1000:1000 755\n1000:1000 755\n1000:1000 700\n")
	})
	t.Run("a tree goes there and back", func(t *testing.T) {
		cp(t, "t", there("/workspace")).OK(t)
		filesSame(t, box.Sh(t, "cd t; "+survey), tree)
		cp(t, there("t"), "back").OK(t)
		filesSame(t, filesHere(t, here+"/back", survey), tree)
	})
	t.Run("the rules of docker cp", func(t *testing.T) {
		box.Sh(t, "mkdir rules; echo old >rules/old; ln -s old rules/link")
		filesHere(t, here, "mkdir rules")
		for _, args := range [][]string{
			{"t/d", there("rules")}, {"t/d/.", there("rules")}, {"t/d", there("rules/made/")}, {"t/l", there("rules")}, {"-L", "t/l", there("rules/real")}, {"t/run", there("rules/link")},
			{there("rules/."), "rules"}, {there("rules/d"), "rules/made"}, {"-L", there("rules/link"), "rules/plain"},
		} {
			cp(t, args...).OK(t)
		}
		filesSame(t, filesHere(t, here+"/rules", `find . -mindepth 1 -printf '%P:%y ' | tr ' ' '\n' | LC_ALL=C sort | xargs; tail -qn1 old plain`),
			"d/é d:d f:f f:f f:f f:f f:f l:l link:l made/d/é made/d:d made/é made:d old:f plain:f real/é real:d é\nid -u\nid -u\n")
		for want, args := range map[string][]string{
			"over the file": {"t", there("rules/old")}, "no such directory": {"t/run", there("absent/")}, "on this machine": {"absent", there(".")},
			"sandbox has no such": {there("absent"), "."}, "neither side": {"a", "b"}, "as user 1000": {"t/run", there("/etc")}, "a device": {there("t/run"), "/dev/null"},
		} {
			if out := cp(t, args...); out.Code == 0 || !strings.Contains(out.Stderr, want) {
				t.Errorf("want %q from %v", want, out)
			}
		}
		piped := sup.Command(t, "cp", "-", there("piped"))
		piped.Stdin = strings.NewReader(cp(t, there("t"), "-").OK(t))
		harness.Run(t, piped).OK(t)
		filesSame(t, box.Sh(t, "cd piped/t; "+survey), tree)
	})
	t.Run("write, read, stat, list and remove", func(t *testing.T) {
		file := func(verb string, args ...string) *exec.Cmd {
			return sup.Command(t, append([]string{"file", verb, box.Name()}, args...)...)
		}
		for _, args := range [][]string{{"w/a b", "--mode", "640"}, {"w/a b"}} {
			write := file("write", args...)
			write.Stdin = strings.NewReader("\x00\xff\r\n")
			harness.Run(t, write).OK(t)
		}
		filesSame(t, harness.Run(t, file("read", "w/a b")).OK(t), "\x00\xff\r\n")
		info := harness.JSON[proto.FileInfo](t, harness.Run(t, file("stat", "w/a b", "-o", "json")))
		listed := harness.JSON[[]proto.FileInfo](t, harness.Run(t, file("ls", "w", "-o", "json")))
		if info.Path != "/workspace/w/a b" || info.Mode != "0640" || info.UID != 1000 || info.Size != 4 || len(listed) != 1 || listed[0] != info {
			t.Errorf("%+v, listed as %+v", info, listed)
		}
		box.Sh(t, "ln -s ../t w/link")
		sessionRefused(t, box.RemoveFile(harness.Context(t), at("w")), proto.CodeNotEmpty)
		sessionRefused(t, box.RemoveFile(harness.Context(t), proto.FileQuery{Path: "w", Recursive: true, Depth: 1}), proto.CodeInvalidRequest)
		box.Sh(t, "test -e 'w/a b'")
		harness.Run(t, file("rm", "-r", "w")).OK(t)
		box.Sh(t, "test ! -e w && test -e t/run")
	})
	t.Run("root writes a mounted file, and leaves an owner as it was", func(t *testing.T) {
		// Acting for the user, as a session and the calls above do, must leave no thread weaker.
		box.Do(t, proto.ExecRequest{Session: "s", Script: "true"})
		harness.Eventually(t, "the same capabilities in each thread", func() error {
			kinds := box.Sh(t, "grep -h CapEff /proc/1/task/*/status | sort -u")
			return agentWant(strings.Count(kinds, "\n") == 1, "they have %q", kinds)
		})
		for _, path := range []string{"/etc/hostname", "new/dir/go"} {
			harness.Must(box.WriteFile(harness.Context(t), proto.FileQuery{Path: path, User: "root"}, strings.NewReader("new\n")))(t)
		}
		if out := cp(t, "--user", "root", "t/x", there("/etc/hostname")); !strings.Contains(out.Stderr, "mount point") {
			t.Errorf("a link over a mounted file: %v", out)
		}
		filesSame(t, box.Sh(t, "cat /etc/hostname new/dir/go; stat -c %u new/dir/go"), "new\nnew\n1000\n")
	})
	t.Run("each refusal names its cause, and none hangs", func(t *testing.T) {
		box.Sh(t, "mkfifo pipe; ln -s loop loop; echo old >/small/f")
		for path, code := range map[string]proto.Code{
			"pipe": proto.CodeSpecialFile, "/dev/zero": proto.CodeSpecialFile, "t": proto.CodeIsDirectory, "pipe/f": proto.CodeNotDirectory,
			"loop": proto.CodeInvalidRequest, "/etc/shadow": proto.CodePermissionDenied, "a\x00": proto.CodeInvalidRequest,
		} {
			_, err := box.ReadFile(harness.Context(t), at(path))
			sessionRefused(t, err, code)
			_, err = box.WriteFile(harness.Context(t), at(path), strings.NewReader("x"))
			sessionRefused(t, err, code)
		}
		_, err := box.ListFiles(harness.Context(t), at("pipe"))
		sessionRefused(t, err, proto.CodeNotDirectory)
		_, err = box.ReadFile(harness.Context(t), proto.FileQuery{Path: "/proc/self/environ", User: "root"})
		sessionRefused(t, err, proto.CodePermissionDenied)
		sessionRefused(t, box.Upload(harness.Context(t), at("."), strings.NewReader("no archive")), proto.CodeBadArchive)
		sessionRefused(t, box.RemoveFile(harness.Context(t), at("t/..")), proto.CodeInvalidRequest)
		_, err = box.WriteFile(harness.Context(t), at("/small/f"), bytes.NewReader(make([]byte, 8<<20)))
		sessionRefused(t, err, proto.CodeDiskFull)
		filesSame(t, box.Sh(t, "ls -A /small; cat /small/f"), "f\nold\n")
	})
	t.Run("stalled transfers hold nobody up, and cut ones leave the old file", func(t *testing.T) {
		const transfers = 8
		box.Sh(t, "mkdir cut; echo old >cut/f")
		stall, cut := io.Pipe()
		failures := make(chan error, transfers)
		for range transfers {
			go func() {
				_, err := box.WriteFile(harness.Context(t), at("cut/f"), io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), stall, iotest.ErrReader(errors.New("cut"))))
				failures <- err
			}()
		}
		harness.Eventually(t, "a draft for each transfer", filesDrafts(t, sup, box, transfers))
		filesSame(t, box.Sh(t, "ls -A cut"), "f\n")
		harness.Check(t, cut.Close())
		for range transfers {
			if <-failures == nil {
				t.Error("a cut transfer succeeded")
			}
		}
		harness.Eventually(t, "no draft", filesDrafts(t, sup, box, 0))
		filesSame(t, box.Sh(t, "cat cut/f"), "old\n")
	})
	t.Run("a write is a redirection by that user", func(t *testing.T) {
		write := func(q proto.FileQuery) error {
			_, err := box.WriteFile(harness.Context(t), q, strings.NewReader("new\n"))
			return err
		}
		made := box.Do(t, proto.ExecRequest{User: "root", Script: `set -e; mkdir -m 777 r; mkdir r/closed; cd r
			for f in ro shared theirs closed/open; do echo "the old content" >$f; done
			chown 1000 ro; chmod 444 ro; chown 7:8 shared; chmod 666 shared closed/open; ln shared other
			python3 -c 'import os; os.setxattr("shared", "user.note", b"kept")'`})
		if made.ExitStatus() != 0 {
			t.Fatalf("%+v", made)
		}
		for _, q := range []proto.FileQuery{at("r/ro"), at("r/theirs"), at("r/closed/new"), {Path: "r/shared", Mode: "600"}} {
			sessionRefused(t, write(q), proto.CodePermissionDenied)
		}
		filesSame(t, box.Sh(t, "cd r; cat ro theirs shared"), strings.Repeat("the old content\n", 3))
		harness.Check(t, errors.Join(write(at("r/shared")), write(at("r/closed/open"))))
		filesSame(t, box.Sh(t, `cd r; cat other closed/open; stat -c '%u:%g %a %h' shared; python3 -c 'import os; print(os.getxattr("shared", "user.note"))'`),
			"new\nnew\n7:8 666 2\nb'kept'\n")
	})
	oddNames := func(t *testing.T) {
		listed := harness.JSON[[]proto.FileInfo](t, sup.CLI(t, "file", "ls", box.Name(), "odd", "-o", "json"))
		var contents string
		for _, info := range listed {
			contents += sup.CLI(t, "file", "read", box.Name(), info.Path).OK(t) + sup.CLI(t, "file", "read", box.Name(), "odd/"+info.Name).OK(t)
		}
		filesSame(t, contents, "1122")
		if shown := sup.CLI(t, "file", "ls", box.Name(), "odd").OK(t); !strings.Contains(shown, `a\xfe`) {
			t.Errorf("the listing is %q", shown)
		}
	}
	t.Run("a listed name that is not UTF-8 can be used", func(t *testing.T) {
		box.Sh(t, `mkdir odd; printf 1 >"$(printf 'odd/a\376')"; printf 2 >"$(printf 'odd/a\377')"`)
		oddNames(t)
	})
	t.Run("a crash during uploads leaves no file of ours", func(t *testing.T) {
		stall, cut := io.Pipe()
		var header bytes.Buffer
		harness.Check(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "unpacked", Size: 2 << 20}))
		part := func() io.Reader { return io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), stall) }
		var uploads sync.WaitGroup
		for _, path := range []string{"cut/f", "cut/new"} {
			uploads.Go(func() { _, _ = box.WriteFile(harness.Context(t), at(path), part()) })
		}
		uploads.Go(func() { _ = box.Upload(harness.Context(t), at("cut"), io.MultiReader(&header, part())) })
		harness.Eventually(t, "a draft for each upload", filesDrafts(t, sup, box, 3))
		sup.Docker(t, "kill", box.Container(t))
		harness.Check(t, cut.CloseWithError(errors.New("cut")))
		uploads.Wait()
		box.Await(t, "running again", func(s *proto.Sandbox) bool { return s.Restarts == 1 && s.State == proto.StateRunning })
		filesSame(t, box.Sh(t, "ls -A cut; cat cut/f"), "f\nold\n")
	})
	t.Run("progress on a terminal", func(t *testing.T) {
		term := startCLITerminal(t, sup.Command(t, "cp", here+"/t", there("shown")))
		term.expect(t, "copied ")
		term.expectEnd(t, 0)
	})
	t.Run("a stopped sandbox is read", func(t *testing.T) {
		sup.CLI(t, "stop", box.Name()).OK(t)
		oddNames(t)
		cp(t, there("t"), "stopped").OK(t)
		filesSame(t, filesHere(t, here+"/stopped", survey), tree)
		cp(t, "-L", there("t/l"), "followed").OK(t)
		cp(t, there("/workspace/t/."), "followed").OK(t)
		cp(t, there("t/run"), "followed/again").OK(t)
		filesSame(t, filesHere(t, here, "LC_ALL=C ls -m followed"), "again, closed, d, empty, hard, l, run, x, é f\n")
	})
}

func TestFilesLargerThanMemory(t *testing.T) {
	t.Parallel()
	box := harness.Shared(t).Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Memory: 128 << 20}})
	for _, size := range []int64{200_000, 1 << 30} {
		sent, received, q := crc32.NewIEEE(), crc32.NewIEEE(), proto.FileQuery{Path: "big"}
		harness.Must(box.WriteFile(t.Context(), q, io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)))(t)
		content := harness.Must(box.ReadFile(t.Context(), q))(t)
		if n, err := io.Copy(received, content); errors.Join(err, content.Close()) != nil || n != size || sent.Sum32() != received.Sum32() {
			t.Fatalf("%d of %d bytes came back, with checksum %x for %x: %v", n, size, received.Sum32(), sent.Sum32(), err)
		}
	}
	var peak int
	harness.Must(fmt.Sscanf(box.Sh(t, "grep VmHWM /proc/1/status"), "VmHWM: %d", &peak))(t)
	if restarts := box.Info(t).Restarts; peak > 32<<10 || restarts > 0 {
		t.Errorf("the agent's memory peaked at %d KiB, and it restarted %d times", peak, restarts)
	}
}

func TestPortForward(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Debian, proto.Spec{Network: proto.NetworkNone})
	// The server answers only once the request has ended, so both halves must close on their own.
	sessionStart(t, box, proto.ExecRequest{Argv: []string{"python3", "-uc", `
import hashlib, socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        data = self.rfile.read()
        self.wfile.write(data + hashlib.sha256(data).digest())
server = socketserver.ThreadingTCPServer(("127.0.0.1", 8000), Echo)
print("ready")
server.serve_forever()`}}, "ready")

	_, err := box.DialPort(harness.Context(t), 8001)
	sessionRefused(t, err, proto.CodePortUnreachable)

	cli := sup.Command(t, "port-forward", box.Name(), ":8000", "0:8001")
	var complaints strings.Builder
	cli.Stderr = &complaints
	lines := bufio.NewReader(harness.Must(cli.StdoutPipe())(t))
	harness.Check(t, cli.Start())
	var open, shut string
	for _, address := range []*string{&open, &shut} {
		harness.Must(fmt.Sscanf(harness.Must(lines.ReadString('\n'))(t), "forwarding %s to", address))(t)
	}
	if !strings.HasPrefix(open, "127.0.0.1:") {
		t.Errorf("it listens on %s", open)
	}
	exchange := func(address string, request []byte) ([]byte, error) {
		conn, err := new(net.Dialer).DialTCP(harness.Context(t), "tcp", netip.AddrPort{}, netip.MustParseAddrPort(address))
		if err != nil {
			return nil, err
		}
		defer conn.Close()
		if _, err := conn.Write(request); err != nil {
			return nil, err
		}
		_ = conn.CloseWrite()
		return io.ReadAll(conn)
	}
	if _, err := exchange(shut, nil); !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
		t.Errorf("a port that nothing listens on gave %v", err)
	}
	for _, size := range []int{0, 5, 4 << 20} {
		request := make([]byte, size)
		harness.Must(rand.NewChaCha8([32]byte{}).Read(request))(t)
		sum := sha256.Sum256(request)
		if reply, err := exchange(open, request); err != nil || !bytes.Equal(reply, slices.Concat(request, sum[:])) {
			t.Errorf("%d bytes came back for %d: %v", len(reply), size, err)
		}
	}
	idle := harness.Must(new(net.Dialer).DialContext(harness.Context(t), "tcp", open))(t)
	defer idle.Close()
	harness.Check(t, cli.Process.Signal(os.Interrupt))
	if err := cli.Wait(); err != nil || !strings.Contains(complaints.String(), "cannot reach port 8001") {
		t.Errorf("%v, after %q", err, &complaints)
	}
}
