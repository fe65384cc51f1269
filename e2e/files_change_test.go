package e2e

import (
	"bufio"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// watchUntil reads a watch until the event last has come, and returns all of them as "change name".
func watchUntil(t *testing.T, box *harness.Sandbox, watch *proto.Watch, last string) (seen []string) {
	t.Helper()
	for ctx := harness.Context(t); !slices.Contains(seen, last); {
		events, err := box.ReadWatch(ctx, watch.ID, proto.WaitQuery{Wait: proto.MillisOf(time.Minute)})
		if err != nil {
			t.Fatalf("no %q after %q: %v", last, seen[max(0, len(seen)-20):], err)
		}
		for _, e := range events {
			seen = append(seen, string(e.Change)+" "+e.Name)
		}
	}
	return seen
}

func TestFileChanges(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := sup.Create(t, harness.Debian, proto.Spec{User: "nobody", Limits: proto.Limits{Memory: 128 << 20}, Tmpfs: []proto.Tmpfs{{Path: "/small", Size: 1 << 20}}})
	file := func(t *testing.T, verb string, args ...string) harness.Output {
		return sup.CLI(t, append([]string{"file", verb, box.Name()}, args...)...)
	}
	asRoot := func(t *testing.T, script string) {
		if result := box.Do(t, proto.ExecRequest{User: "root", Script: script}); result.ExitStatus() != 0 {
			t.Fatalf("%+v", result)
		}
	}

	t.Run("a directory is made with its parents", func(t *testing.T) {
		file(t, "mkdir", "made/a/b/", "--mode", "777").OK(t)
		file(t, "mkdir", "made/a", "--parents").OK(t)
		filesSame(t, box.Sh(t, "touch made/f; stat -c '%U %a' made made/a/b"), "nobody 755\nnobody 777\n")
		for name, code := range map[string]proto.Code{
			"made/a": proto.CodeFileExists, "/": proto.CodeFileExists, "made/f": proto.CodeNotDirectory, "made/f/g": proto.CodeNotDirectory, "/etc/new": proto.CodePermissionDenied,
		} {
			_, err := box.MakeDirectory(harness.Context(t), proto.FileQuery{Path: name})
			sessionRefused(t, err, code)
		}
	})
	t.Run("root's rights give the user what is made, and stay with the call", func(t *testing.T) {
		asRoot(t, "mkdir -m 700 /closed; echo old >/closed/old")
		for _, name := range []string{"/closed/dir/new", "/closed/old"} {
			info := harness.Must(box.WriteFile(harness.Context(t), proto.FileQuery{Path: name, AsRoot: true, Details: true}, strings.NewReader("new")))(t)
			filesSame(t, info.Details.Owner+":"+info.Details.Group, "nobody:nogroup")
			_, err := box.ReadFile(harness.Context(t), proto.FileQuery{Path: name})
			sessionRefused(t, err, proto.CodePermissionDenied)
		}
		asRoot(t, `test "$(stat -c %U /closed /closed/dir | xargs)" = "root nobody"`)
		filesSame(t, harness.Must(box.StatFile(harness.Context(t), proto.FileQuery{Path: ".", User: "root", FromHome: true}))(t).Path, "/root")
	})
	t.Run("a move crosses file systems, whole or not at all", func(t *testing.T) {
		const survey = `find . -printf '%p %y %m %U %l\n' -type f -printf '%p %Ts\n' -exec cksum {} + | LC_ALL=C sort`
		tree := box.Sh(t, `mkdir -p /tmp/t/d; cd /tmp/t; echo x >d/f; chmod 741 d/f; touch -d 2001-01-01 d/f; ln -s d/f l; `+survey)
		harness.Must(box.SetAttributes(harness.Context(t), proto.FileQuery{Path: "/tmp/t/d/f"}, proto.AttributesRequest{Set: map[string]string{"user.a": "1"}}))(t)
		file(t, "mv", "/tmp/t", "moved/").OK(t)
		file(t, "mv", "moved/t", "moved/u").OK(t)
		filesSame(t, box.Sh(t, "test ! -e /tmp/t; ls -A moved; cd moved/u; "+survey), "u\n"+tree)
		if shown := file(t, "stat", "moved/u/d/f", "--details").OK(t); !strings.Contains(shown, "user.a=1") {
			t.Errorf("the attribute is not in %q", shown)
		}
		box.Sh(t, "head -c 2000000 /dev/zero >moved/u/big; mkdir /tmp/p; mkfifo /tmp/p/pipe")
		for q, code := range map[proto.FileQuery]proto.Code{
			{Path: "moved/u", To: "/small/u"}: proto.CodeDiskFull, {Path: "/tmp/p", To: "/small/p"}: proto.CodeSpecialFile,
			{Path: "absent", To: "never/x"}: proto.CodeFileNotFound, {Path: "moved", To: "moved/u/x"}: proto.CodeInvalidRequest,
			{Path: "moved/u/big", To: "moved"}: proto.CodeNotEmpty, {Path: "moved"}: proto.CodeInvalidRequest,
			{Path: "/etc/passwd", To: "/small/passwd"}: proto.CodePermissionDenied,
		} {
			_, err := box.MoveFile(harness.Context(t), q)
			sessionRefused(t, err, code)
		}
		filesSame(t, box.Sh(t, "ls -A /small; test ! -e never; ls moved/u"), "big\nd\nl\n")
	})
	t.Run("a listing has a depth and details", func(t *testing.T) {
		box.Sh(t, "mkdir -p deep/a/b/c; touch deep/a/f deep/z; ln -s a deep/link; ln -s none deep/lost")
		change := proto.AttributesRequest{Set: map[string]string{"user.kept": "é", "user.gone": "x"}}
		harness.Must(box.SetAttributes(harness.Context(t), proto.FileQuery{Path: "deep/z"}, change))(t)
		harness.Must(box.SetAttributes(harness.Context(t), proto.FileQuery{Path: "deep/z"}, proto.AttributesRequest{Remove: []string{"user.gone", "user.never"}}))(t)
		var listed []string
		for _, info := range harness.JSON[[]proto.FileInfo](t, file(t, "ls", "deep", "--depth", "2", "--details", "-o", "json")) {
			listed = append(listed, fmt.Sprint(strings.TrimPrefix(info.Path, "/workspace/deep/"), info.Details.ResolvedPath, info.Details.ResolvedType, info.Details.Attributes))
		}
		filesSame(t, strings.ReplaceAll(strings.Join(listed, " "), "map[]", ""), "a a/b a/f link/workspace/deep/adirectory lost zmap[user.kept:é]")
		if shown := file(t, "ls", "deep", "--depth", "3").OK(t); !strings.Contains(shown, " a/b/c\n") {
			t.Errorf("the listing is %q", shown)
		}
		_, err := box.SetAttributes(harness.Context(t), proto.FileQuery{Path: "deep/z", AsRoot: true}, proto.AttributesRequest{Set: map[string]string{"security.capability": "x"}})
		sessionRefused(t, err, proto.CodeInvalidRequest)
	})

	watch := func(t *testing.T, q proto.WatchQuery) *proto.Watch {
		made := harness.Must(box.CreateWatch(harness.Context(t), q))(t)
		t.Cleanup(func() { _ = box.CloseWatch(harness.Context(t), made.ID) })
		return made
	}
	t.Run("a watch reports each change, and no draft", func(t *testing.T) {
		for _, dir := range []string{"/workspace/w", "/tmp/w"} {
			box.Sh(t, "mkdir -p "+dir+"/below")
			flat := watch(t, proto.WatchQuery{Path: dir})
			harness.Must(box.WriteFile(harness.Context(t), proto.FileQuery{Path: dir + "/f"}, strings.NewReader("x")))(t)
			box.Sh(t, "cd "+dir+"; touch below/unseen; chmod 600 f; mv f g; rm g")
			filesSame(t, strings.Join(watchUntil(t, box, flat, "removed g"), ", "), "created f, written f, changed f, moved f, created g, removed g")
		}
	})
	t.Run("a recursive watch follows the tree, whatever other watches do", func(t *testing.T) {
		box.Sh(t, "mkdir -p r/old")
		other, tree := watch(t, proto.WatchQuery{Path: "r/old"}), watch(t, proto.WatchQuery{Path: "r", Recursive: true, Details: true})
		harness.Check(t, box.CloseWatch(harness.Context(t), other.ID))
		box.Sh(t, "mkdir -p r/old/a/b; touch r/old/a/b/f")
		watchUntil(t, box, tree, "created old/a/b/f")
		box.Sh(t, "mv r/old r/new")
		watchUntil(t, box, tree, "created new")
		box.Sh(t, "echo hi >>r/new/a/b/f")
		events := harness.Must(box.ReadWatch(harness.Context(t), tree.ID, proto.WaitQuery{}))(t)
		if len(events) != 1 || events[0].Name != "new/a/b/f" || events[0].File == nil || events[0].File.Size != 3 {
			t.Errorf("the events are %+v", events)
		}
		box.Sh(t, "rm -r r")
		watchUntil(t, box, tree, "removed .")
	})
	t.Run("a watch that is not read says what it dropped, and ends when idle", func(t *testing.T) {
		box.Sh(t, "mkdir flood; touch flood/a flood/b")
		flooded, idle := watch(t, proto.WatchQuery{Path: "flood"}), watch(t, proto.WatchQuery{Path: "flood", IdleTimeout: 1})
		box.Sh(t, `cd flood; exec 3>a 4>b; for i in $(seq 9000); do echo >&3; echo >&4; done`)
		watchUntil(t, box, flooded, "overflowed .")
		box.Sh(t, "rm flood/a")
		watchUntil(t, box, flooded, "removed a")
		harness.Eventually(t, "the idle watch to end", func() error {
			_, err := box.ReadWatch(harness.Context(t), idle.ID, proto.WaitQuery{})
			return agentWant(proto.ErrorOf(err) != nil && proto.ErrorOf(err).Code == proto.CodeWatchNotFound, "it gave %v", err)
		})
		for name, code := range map[string]proto.Code{"absent": proto.CodeFileNotFound, "flood/b": proto.CodeNotDirectory, "/root": proto.CodePermissionDenied} {
			_, err := box.CreateWatch(harness.Context(t), proto.WatchQuery{Path: name})
			sessionRefused(t, err, code)
		}
	})
	t.Run("the CLI watches until Ctrl-C, and the last watch frees the kernel's instance", func(t *testing.T) {
		cli := sup.Command(t, "file", "watch", box.Name(), "/small")
		notes, lines := bufio.NewReader(harness.Must(cli.StderrPipe())(t)), bufio.NewReader(harness.Must(cli.StdoutPipe())(t))
		harness.Check(t, cli.Start())
		harness.Must(notes.ReadString('\n'))(t)
		box.Sh(t, "mkdir /small/new")
		filesSame(t, harness.Must(lines.ReadString('\n'))(t), "created    new\n")
		harness.Check(t, cli.Process.Signal(os.Interrupt))
		_ = cli.Wait()
		descriptors := fmt.Sprintf("/proc/%d/fd", sup.Inspect(t, box.Container(t)).State.Pid)
		harness.Eventually(t, "no inotify instance", func() error {
			open := slices.ContainsFunc(harness.Must(os.ReadDir(descriptors))(t), func(fd os.DirEntry) bool {
				target, _ := os.Readlink(path.Join(descriptors, fd.Name()))
				return strings.Contains(target, "inotify")
			})
			return agentWant(!open, "the agent has one")
		})
	})

	t.Run("a command is found by its tag, resized, and joined live", func(t *testing.T) {
		req := proto.ExecRequest{
			Script: `echo "early $PWD $USER"; read; stty size; head -c 4000000 /dev/zero`, User: "root", Login: true,
			Tag: "mine", Env: map[string]string{"A": "b"}, Terminal: &proto.WindowSize{Rows: 10, Cols: 20},
		}
		started := harness.Must(box.Detach(harness.Context(t), req))(t)
		early := harness.Must(box.Expect(harness.Context(t), started.ID, proto.ExpectRequest{Patterns: []string{"\n"}, Timeout: proto.MillisOf(harness.WaitLimit)}))(t)
		filesSame(t, early.Output, "early /root root\r")
		for _, filter := range []proto.CommandFilter{{Tag: "mine", Invocation: true}, {PID: started.PID, Running: true, Invocation: true}} {
			found := harness.Must(box.FindCommands(harness.Context(t), filter))(t)
			if len(found) != 1 || found[0].Invocation == nil || found[0].Invocation.Script != req.Script || found[0].Invocation.Env["A"] != "b" {
				t.Errorf("%+v found %+v", filter, found)
			}
		}
		harness.Check(t, box.Resize(harness.Context(t), started.ID, proto.WindowSize{Rows: 33, Cols: 44}))
		stream := harness.Must(box.Attach(harness.Context(t), started.ID, proto.AttachQuery{Live: true}))(t)
		defer stream.Close()
		harness.Check(t, box.SendInput(harness.Context(t), started.ID, proto.InputRequest{Data: "\n"}))
		var output strings.Builder
		harness.Must(stream.Copy(&output, nil))(t)
		if text := output.String(); strings.TrimRight(text, "\x00") != "\r\n33 44\r\n" || strings.Count(text, "\x00") != 4000000 {
			t.Errorf("it gave %d bytes: %.40q", len(text), text)
		}
	})
}
