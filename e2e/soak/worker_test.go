package soak

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A worker is one sandbox's user, who retries each command by its id until it has a result.
type worker struct {
	t         *testing.T
	box       *harness.Sandbox
	container string
	random    *rand.Rand
	// finished holds the ids of commands that ran to their end.
	finished             map[string]bool
	calls, lost, refused int
	backups, restores    int
}

// transient are the failures that a fault explains.
var transient = []proto.Code{
	proto.CodeUnreachable, proto.CodeAgentUnreachable, proto.CodeSandboxNotRunning, proto.CodeSandboxPaused, proto.CodeAgentStopping, proto.CodeBusy,
}

func (w *worker) work(ctx context.Context) {
	for sleepAbout(ctx, w.random, *pace) && !w.t.Failed() {
		w.calls++
		id, status := fmt.Sprint("job-", w.calls), w.random.IntN(100)
		req := proto.ExecRequest{ID: id, Script: fmt.Sprintf("echo %s >>ran; echo %[1]s; (exit %d)", id, status)}
		switch n := w.random.IntN(200); {
		case n == 0:
			req.Script = fmt.Sprintf("echo %s >>ran; echo %[1]s; exec tail /dev/zero", id) // A pause would cut a single large read short.
			w.command(req, w.exec, proto.OutcomeOOMKilled, 137)
		case n == 1 && w.random.IntN(2) == 0:
			w.backup()
		case n == 1:
			w.restore(id)
		case n == 2:
			w.busyLoop(id)
		case n < 20:
			req.Script = "sleep 0.3; " + req.Script
			w.command(req, w.exec, proto.OutcomeExited, status)
		case n < 60:
			req.Session = "main"
			w.command(req, w.exec, proto.OutcomeExited, status)
		case n < 90:
			w.command(req, w.stream, proto.OutcomeExited, status)
		case n < 110:
			w.file(strings.Repeat(id, 1+w.random.IntN(20000)))
		default:
			w.command(req, w.exec, proto.OutcomeExited, status)
		}
	}
}

// retry repeats call while a fault explains its failure.
func (w *worker) retry(what string, call func(context.Context) error) bool {
	ctx, cancel := context.WithTimeout(w.t.Context(), harness.WaitLimit)
	defer cancel()
	for {
		err := call(ctx)
		if err == nil {
			return true
		}
		if w.refused++; !slices.Contains(transient, proto.ErrorOf(err).Code) || !sleepAbout(ctx, w.random, *pace) {
			w.t.Errorf("%s: %s: %s: %v", w.box.Name(), what, proto.ErrorOf(err).Code, err)
			return false
		}
	}
}

func (w *worker) exec(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	return w.box.Exec(ctx, req)
}

func (w *worker) stream(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	stream, err := w.box.Stream(ctx, req)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	var out strings.Builder
	result, err := stream.Copy(&out, io.Discard)
	if err == nil {
		result.Stdout = out.String()
	}
	return result, err
}

func (w *worker) command(req proto.ExecRequest, run func(context.Context, proto.ExecRequest) (*proto.Result, error), outcome proto.Outcome, status int) {
	var result *proto.Result
	switch {
	case !w.retry(req.ID, func(ctx context.Context) (err error) { result, err = run(ctx, req); return err }):
	case result.Outcome == proto.OutcomeLost:
		w.lost++
	case result.Outcome != outcome || result.ExitStatus() != status || result.Stdout != req.ID+"\n":
		w.t.Errorf("%s: %s gave %+v with status %d, want %s and %d", w.box.Name(), req.Script, result, result.ExitStatus(), outcome, status)
	default:
		w.finished[req.ID] = true
	}
}

// busyLoop uses all of the sandbox's CPU time until a timeout ends it.
func (w *worker) busyLoop(id string) {
	req := proto.ExecRequest{ID: id, Script: "for i in 1 2 3; do while :; do :; done & done; wait", Timeout: proto.MillisOf(300 * time.Millisecond)}
	var result *proto.Result
	if w.retry(id, func(ctx context.Context) (err error) { result, err = w.box.Exec(ctx, req); return err }) &&
		result.Outcome != proto.OutcomeTimedOut && result.Outcome != proto.OutcomeLost {
		w.t.Errorf("%s: a busy loop gave %+v", w.box.Name(), result)
	}
}

func (w *worker) file(content string) {
	q := proto.FileQuery{Path: "data"}
	written := w.retry("write", func(ctx context.Context) error {
		_, err := w.box.WriteFile(ctx, q, strings.NewReader(content))
		return err
	})
	if got := w.read("data"); written && got != content {
		w.t.Errorf("%s: wrote %d bytes and read %d others", w.box.Name(), len(content), len(got))
	}
}

func (w *worker) read(path string) string {
	var content []byte
	w.retry("read "+path, func(ctx context.Context) error {
		file, err := w.box.ReadFile(ctx, proto.FileQuery{Path: path})
		if err != nil {
			return err
		}
		defer file.Close()
		content, err = io.ReadAll(file)
		return err
	})
	return string(content)
}

// audit checks the marker and a backup, that no file of ours is left, that no command ran twice,
// and that each command that finished did run.
func (w *worker) audit() {
	w.retry("come back", func(ctx context.Context) error { _, err := w.box.Health(ctx); return err })
	if got := w.read("marker"); got != w.box.Name()+"\n" {
		w.t.Errorf("%s: the marker is %q", w.box.Name(), got)
	}
	w.backup()
	var listed []proto.FileInfo
	w.retry("list", func(ctx context.Context) (err error) {
		listed, err = w.box.ListFiles(ctx, proto.FileQuery{Path: "."})
		return err
	})
	for _, file := range listed {
		if strings.HasPrefix(file.Name, ".bulkhead") {
			w.t.Errorf("%s: %s was left in the workspace", w.box.Name(), file.Name)
		}
	}
	runs := map[string]int{}
	for id := range strings.FieldsSeq(w.read("ran")) {
		if runs[id]++; runs[id] == 2 {
			w.t.Errorf("%s: %s ran twice", w.box.Name(), id)
		}
	}
	for id := range w.finished {
		if runs[id] == 0 {
			w.t.Errorf("%s: %s has a result and never ran", w.box.Name(), id)
		}
	}
}
