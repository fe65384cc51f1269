package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestReplayEndsProcessesWhereTheOriginalWasInterrupted(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)
	box := patient{sup.Create(t, harness.Busybox, proto.Spec{}), sup}
	box.detach(t, "server", "sleep 600")
	box.Do(t, proto.ExecRequest{Session: "s", Script: "WORD=kept"})
	sup.Docker(t, "kill", box.Container(t))
	box.recovered(t)
	box.Do(t, proto.ExecRequest{Session: "s", Script: `echo "${WORD:-gone}"`})
	box.detach(t, "another", "sleep 600")
	harness.Must(box.Delete(harness.Context(t)))(t)

	fresh := sup.Sandbox(t, harness.Name("replay"))
	report := harness.Must(box.Replay(harness.Context(t), proto.ReplayQuery{Into: fresh.Name()}))(t)
	if len(report.Steps) != 4 || report.FirstDifference != nil || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "SIGKILL") {
		t.Errorf("got %+v", report)
	}
}

func TestReplay(t *testing.T) {
	t.Parallel()
	sup, ctx, shared := harness.Shared(t), harness.Context(t), harness.Dir(t)
	box := sup.Create(t, harness.Busybox, proto.Spec{
		Env: map[string]string{"KEY": "sandbox-secret"}, Mounts: []proto.Mount{{Source: shared, Target: "/shared"}},
	})
	harness.Must(box.WriteFile(ctx, proto.FileQuery{Path: "run.sh", Mode: "0755"}, strings.NewReader("#!/bin/sh\necho $1 >> log\n")))(t)
	box.Do(t, proto.ExecRequest{Session: "s", Script: "WORD=one"})
	box.Do(t, proto.ExecRequest{Session: "s", Script: "./run.sh $WORD"})
	sup.Shell(t, fmt.Sprintf("printf 'two\\n\\377' | bulkhead exec -i %s -- tee -a log", box.Name())).OK(t)
	harness.Must(box.Detach(ctx, proto.ExecRequest{ID: "reader", Script: "cat >> log", OpenStdin: true}))(t)
	harness.Check(t, box.SendInput(ctx, "reader", proto.InputRequest{Data: "three\n", Close: true}))
	harness.Must(box.Wait(ctx, "reader"))(t)
	waiting := historyStart(t, ctx, box, "victim", false)
	harness.Must(box.Kill(ctx, "victim", proto.KillRequest{}))(t)
	<-waiting
	box.Run(t, "seq", "100000")
	box.Run(t, "cat", "log")
	box.Do(t, proto.ExecRequest{ID: "secret", Script: `echo "$KEY"`})
	harness.Must(box.WriteFile(ctx, proto.FileQuery{Path: "big"}, strings.NewReader(strings.Repeat("x", 9<<20))))(t)
	box.Run(t, "cat", "/proc/sys/kernel/random/uuid")
	box.Run(t, "touch", "/shared/mark")
	harness.Check(t, os.Remove(filepath.Join(shared, "mark")))
	log, recorded := box.Sh(t, "cat log"), harness.Must(box.History(ctx, proto.TimelineQuery{}))(t)

	replay := func(t *testing.T, args ...string) (proto.Replay, *harness.Sandbox) {
		t.Helper()
		fresh := sup.Sandbox(t, harness.Name("replay"))
		out := sup.CLI(t, append([]string{"replay", "-o", "json", "--into", fresh.Name()}, args...)...)
		out.OK(t)
		return harness.JSON[proto.Replay](t, out), fresh
	}
	summaries := func(report proto.Replay, verdict proto.Verdict) (steps []string) {
		for _, step := range report.Steps {
			if step.Verdict == verdict {
				steps = append(steps, step.Summary)
			}
		}
		return steps
	}

	t.Run("it reports the first difference and what it skipped", func(t *testing.T) {
		report, fresh := replay(t, box.Name())
		if !slices.Equal(summaries(report, proto.VerdictDiffers), []string{"cat /proc/sys/kernel/random/uuid", "touch /shared/mark"}) ||
			!slices.Equal(summaries(report, proto.VerdictSkipped), []string{"write file big"}) || !strings.Contains(report.FirstDifference.Detail, "line 1 of stdout") {
			t.Errorf("got %+v", report)
		}
		if got := fresh.Sh(t, "cat log"); got != log {
			t.Errorf("the replay wrote %q, and the original %q", got, log)
		}
		if _, err := os.Stat(filepath.Join(shared, "mark")); err == nil {
			t.Error("the replay wrote to the host")
		}
		if after := harness.Must(box.History(harness.Context(t), proto.TimelineQuery{}))(t); len(after) != len(recorded) {
			t.Errorf("the original got %+v", after[len(recorded):])
		}
	})

	t.Run("a dry run makes nothing", func(t *testing.T) {
		report, fresh := replay(t, box.Name(), "--dry-run", "--until", "reader")
		if _, err := fresh.Status(harness.Context(t)); err == nil || len(summaries(report, proto.VerdictPlanned)) != 5 {
			t.Errorf("got %+v, %v", report, err)
		}
	})

	t.Run("an export replays after its sandbox is gone, and says what masking costs", func(t *testing.T) {
		harness.Must(box.Delete(harness.Context(t)))(t)
		export := filepath.Join(harness.Dir(t), "box.jsonl")
		savedOnWindows := "\uFEFF" + strings.ReplaceAll(sup.CLI(t, "history", box.Name(), "--export", "-").OK(t), "\n", "\r\n")
		harness.Check(t, os.WriteFile(export, []byte(savedOnWindows), 0o600))
		report, fresh := replay(t, "--file", export, "--until", "secret", "--with-mounts")
		if !slices.Equal(summaries(report, proto.VerdictDiffers), []string{`echo "$KEY"`}) || !strings.Contains(strings.Join(report.Warnings, "\n"), "--with-secrets") {
			t.Errorf("got %+v", report)
		}
		if got := fresh.Sh(t, "cat log; test -d /shared && test ! -e /shared/mark"); got != log {
			t.Errorf("the replay wrote %q, and the original %q", got, log)
		}
	})
}
