package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func backupOf(t *testing.T, box *harness.Sandbox) string {
	t.Helper()
	archive := harness.Must(box.Backup(harness.Context(t)))(t)
	defer archive.Close()
	return string(harness.Must(io.ReadAll(archive))(t))
}

func TestWorkspace(t *testing.T) {
	t.Parallel()
	sup := harness.Shared(t)

	t.Run("backup and restore in each state", func(t *testing.T) {
		t.Parallel()
		host := harness.Dir(t)
		harness.Check(t, os.WriteFile(filepath.Join(host, "of-the-host"), nil, 0o644))
		source := markedBox(t, sup, proto.Spec{Recover: proto.RecoverManual, Mounts: []proto.Mount{{Source: host, Target: "/workspace/host", ReadOnly: true}}})
		target := sup.Create(t, harness.Busybox, proto.Spec{User: "1000:1000", Recover: proto.RecoverManual, Storage: proto.StorageEphemeral})
		source.Sh(t, "ln -s marker link; ln marker hard; chmod 600 marker")
		for _, state := range []proto.State{proto.StateRunning, proto.StatePaused, proto.StateStopped, proto.StateCrashed} {
			source.Sh(t, "echo "+string(state)+" > state")
			for _, box := range []*harness.Sandbox{source, target} {
				switch state {
				case proto.StatePaused:
					harness.Must(box.Pause(harness.Context(t)))(t)
				case proto.StateStopped:
					harness.Must(box.Stop(harness.Context(t)))(t)
				case proto.StateCrashed:
					sup.Docker(t, "kill", box.Container(t))
				default:
				}
				box.AwaitState(t, state)
			}
			harness.Check(t, target.Restore(harness.Context(t), strings.NewReader(backupOf(t, source))))
			file := harness.Must(target.ReadFile(harness.Context(t), proto.FileQuery{Path: "state"}))(t)
			if got := harness.Must(io.ReadAll(file))(t); string(got) != string(state)+"\n" || file.Close() != nil || target.Info(t).State != state {
				t.Fatalf("restored while %s, the file holds %q", state, got)
			}
			if state != proto.StateCrashed {
				harness.Must(source.Start(harness.Context(t)))(t)
			}
			harness.Must(target.Start(harness.Context(t)))(t)
		}
		want := "hard link marker state\n1000 600 2\n" + source.Name() + "\n"
		if got := target.Sh(t, "echo *; stat -c '%u %a %h' marker; cat link"); got != want {
			t.Errorf("the workspace holds %q, want %q", got, want)
		}
		target.Sh(t, "rm *")
		backup := backupOf(t, source)
		if err := target.Restore(harness.Context(t), strings.NewReader(backup[:len(backup)-1024])); !errors.Is(err, proto.CodeBadArchive) || target.Sh(t, "ls") != "" {
			t.Errorf("a backup that was cut short gave %v, or changed something", err)
		}
	})

	t.Run("a file that shrinks fails a backup", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{})
		box.Sh(t, "yes | head -c 64000000 > file")
		backup := sup.Command(t, "backup", box.Name())
		var stderr strings.Builder
		backup.Stderr = &stderr
		archive := harness.Must(backup.StdoutPipe())(t)
		harness.Check(t, backup.Start())
		harness.Must(io.CopyN(io.Discard, archive, 1<<20))(t)
		box.Sh(t, ": > file")
		harness.Must(io.Copy(io.Discard, archive))(t)
		if err := backup.Wait(); err == nil || !strings.Contains(stderr.String(), "bulkhead pause") {
			t.Errorf("the backup gave %v, and said %q", err, stderr.String())
		}
		harness.Eventually(t, "the cause in its history", func() error {
			if history := sup.CLI(t, "history", box.Name(), "-o", "json").OK(t); !strings.Contains(history, "changed while") {
				return errors.New(history)
			}
			return nil
		})
	})

	t.Run("rebuild from a dead container, and one that fails", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{Storage: proto.StorageEphemeral, Recover: proto.RecoverManual, Pull: proto.PullNever})
		box.Sh(t, "echo built > /outside")
		image := "localhost/" + harness.Name("commit")
		harness.Must(box.Commit(harness.Context(t), image))(t)
		box.Sh(t, "echo later > /outside")

		_, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{Image: image + "-absent"})
		if status := box.Info(t); !errors.Is(err, proto.CodeImageNotFound) || status.RecoveredVia != "" || status.State != proto.StateRunning {
			t.Fatalf("a rebuild with no such image gave %v, and left %+v", err, status)
		}
		// Nothing can be mounted where this image has a file.
		broken := sup.Image(t, harness.Busybox.With(harness.Variant{Files: map[string]string{"/.bulkhead": ""}}))
		if _, err = box.Rebuild(harness.Context(t), proto.RebuildRequest{Image: broken}); err == nil {
			t.Fatal("a rebuild that cannot start succeeded")
		}
		if status := expectMarker(t, box); status.RecoveredVia != proto.RecoveryRestoredBackup || box.Sh(t, "cat /outside") != "later\n" {
			t.Fatalf("the roll-back left %+v", status)
		}

		sup.Docker(t, "kill", box.Container(t))
		op := harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Image: image}))(t)
		if status := expectMarker(t, box); status.Image != image || box.Sh(t, "cat /outside") != "built\n" || len(op.Warnings) == 0 {
			t.Errorf("the rebuild gave %+v, and left %+v", op, status)
		}
		if got := containersOf(t, sup, box.Name()); len(got) != 1 {
			t.Errorf("the containers are %v", got)
		}
	})

	t.Run("rebuild with nowhere to put the backup", func(t *testing.T) {
		t.Parallel()
		sup := harness.StartSupervisor(t, harness.Options{})
		box := markedBox(t, sup, proto.Spec{Storage: proto.StorageEphemeral})
		harness.Check(t, os.Remove(filepath.Join(sup.StateDir, "workspaces")))
		if _, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{}); !errors.Is(err, proto.CodeBackupFailed) {
			t.Fatalf("rebuild gave %v", err)
		}
		expectMarker(t, box)
		op := harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{Force: true}))(t)
		if !strings.Contains(fmt.Sprint(op.Warnings), "empty") || box.Sh(t, "ls") != "" {
			t.Errorf("the forced rebuild gave %+v", op)
		}
	})

	t.Run("rebuild of a workspace in memory", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 8 << 20}}})
		harness.Must(box.Rebuild(harness.Context(t), proto.RebuildRequest{}))(t)
		expectMarker(t, box)

		t.Log("a tmpfs that was enlarged from outside holds more than fits in a new one")
		pid := strconv.Itoa(sup.Inspect(t, box.Container(t)).State.Pid)
		harness.Run(t, exec.Command("nsenter", "--target", pid, "--mount", "--pid", "/bin/mount", "-o", "remount,size=16m", proto.Workspace)).OK(t)
		box.Sh(t, "yes | head -c 9000000 > large")
		if _, err := box.Rebuild(harness.Context(t), proto.RebuildRequest{}); !errors.Is(err, proto.CodeDiskFull) {
			t.Fatalf("the rebuild gave %v", err)
		}
		saved := sup.Shell(t, "cd "+harness.Dir(t)+" && "+box.AwaitState(t, proto.StateFailed).Hint+"\ntar -xOf *.tar ./marker").OK(t)
		if state := box.Info(t).State; state != proto.StateRunning || !strings.HasSuffix(saved, "\n"+box.Name()+"\n") {
			t.Errorf("after the hint it is %s, and the saved marker is in %q", state, saved)
		}
	})
}

func TestHealthAndExpiry(t *testing.T) {
	t.Parallel()
	sup := harness.StartSupervisor(t, harness.Options{Config: `[lifecycle]
		probe_interval = "100ms"
		retention = "2s"`})

	t.Run("a health command", func(t *testing.T) {
		t.Parallel()
		box := markedBox(t, sup, proto.Spec{HealthCommand: "! cat ill"})
		box.Sh(t, "echo feverish > ill")
		if status := awaitReason(t, box, proto.StateRunning, proto.ReasonCheckFailed); status.Health != proto.Degraded || !strings.Contains(status.StateReason.Message, "feverish") {
			t.Errorf("its status is %+v", status)
		}
		followHint(t, sup, box, proto.StateRunning, proto.ReasonCheckFailed, "")
		box.Sh(t, "rm ill")
		box.Await(t, "healthy", func(s *proto.Sandbox) bool { return s.Health == proto.Healthy && s.Restarts == 0 })
	})
	t.Run("a disk limit", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{Limits: proto.Limits{Disk: 8 << 20}})
		innocent := harness.Must(box.Detach(harness.Context(t), proto.ExecRequest{Script: "head -c 2000000 /dev/zero > early; echo wrote; sleep 1d"}))(t)
		harness.Must(box.Expect(harness.Context(t), innocent.ID, proto.ExpectRequest{Patterns: []string{"wrote"}, Timeout: proto.MillisOf(harness.WaitLimit / 2)}))(t)
		result := box.Do(t, proto.ExecRequest{Script: "for i in $(seq 1000); do head -c 500000 /dev/zero >> /big || exit; sleep 0.05; done"})
		if box.Info(t).Resources.DiskEnforcement == proto.DiskQuota {
			if !slices.Contains(result.LimitsHit, proto.LimitDisk) {
				t.Errorf("at its quota, the writer gave %+v", result)
			}
			return
		}
		if result.Outcome != proto.OutcomeCanceled || !strings.Contains(result.Message, "disk limit") ||
			!slices.Equal(result.LimitsHit, []proto.Limit{proto.LimitDisk}) || result.Fault != proto.FaultWorkload {
			t.Errorf("the writer gave %+v", result)
		}
		awaitReason(t, box, proto.StateRunning, proto.ReasonDiskPressure)
		upload := func() error {
			_, err := box.WriteFile(harness.Context(t), proto.FileQuery{Path: "upload"}, strings.NewReader("more"))
			return err
		}
		if err := upload(); !errors.Is(err, proto.CodeDiskFull) || !strings.Contains(proto.ErrorOf(err).Hint, "--disk") {
			t.Errorf("past the limit, an upload gave %+v", proto.ErrorOf(err))
		}
		box.Sh(t, "test ! -e upload && rm /big")
		harness.Check(t, upload())
		box.Await(t, "healthy", func(s *proto.Sandbox) bool {
			return s.Health == proto.Healthy && s.Resources.DiskEnforcement == proto.DiskSoft
		})
		if got := harness.Must(box.Command(harness.Context(t), innocent.ID, proto.CommandQuery{}))(t); got.State != proto.CommandRunning {
			t.Errorf("a command that had stopped writing is %+v", got.Result)
		}
	})
	for state, spec := range map[proto.State]proto.Spec{
		proto.StateStopped: {},
		proto.StatePaused:  {Tmpfs: []proto.Tmpfs{{Path: proto.Workspace, Size: 1 << 20}}},
	} {
		t.Run("short commands past a disk limit leave it "+string(state), func(t *testing.T) {
			t.Parallel()
			spec.Limits.Disk = 8 << 20
			box := sup.Create(t, harness.Debian, spec)
			box.Sh(t, "echo "+box.Name()+" > /workspace/marker")
			if box.Info(t).Resources.DiskEnforcement == proto.DiskQuota {
				if result := box.Run(t, "fallocate", "-l", "9M", "/a"); result.ExitStatus() == 0 {
					t.Error("its quota does not hold")
				}
				return
			}
			box.Sh(t, "fallocate -l 9M /a")
			harness.Eventually(t, "its first report", func() error {
				if len(lifecycleEvents(t, box, proto.EventLimitHit)) == 0 {
					return errors.New("there is none")
				}
				return nil
			})
			_, _ = box.Exec(harness.Context(t), proto.ExecRequest{Script: "fallocate -l 1100M /b"}) // the halt may cut it off
			hint := awaitReason(t, box, state, proto.ReasonDiskPressure).Hint
			if diagnosis := sup.CLI(t, "diagnose", box.Name()).Stdout; !strings.Contains(diagnosis, "kept growing past its disk limit") {
				t.Errorf("the diagnosis is %s", diagnosis)
			}
			sup.Shell(t, hint).OK(t)
			box.Sh(t, "rm /a")
			box.Await(t, "a measure", func(s *proto.Sandbox) bool { return s.State == proto.StateRunning && s.Resources.DiskUsed < 1105<<20 })
			box.Sh(t, "rm /b")
			box.Await(t, "healthy", func(s *proto.Sandbox) bool { return s.Health == proto.Healthy })
			expectMarker(t, box)
		})
	}
	t.Run("running work is not idle", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{IdleTimeout: proto.MillisOf(time.Second), HealthCommand: "true", Command: []string{"sleep", "1d"}})
		// On a slow machine it can expire between any two calls.
		harness.Eventually(t, "work that outlasts the timeout", func() error {
			harness.Must(box.Start(harness.Context(t)))(t)
			_, err := box.Detach(harness.Context(t), proto.ExecRequest{Script: "sleep 3; echo " + box.Name() + " > marker"})
			return err
		})
		hint := awaitReason(t, box, proto.StateStopped, proto.ReasonExpired).Hint
		harness.Eventually(t, "an extension", func() error {
			sup.Shell(t, hint).OK(t)
			status, err := box.Extend(harness.Context(t), time.Hour)
			if err == nil && (status.State != proto.StateRunning || time.Until(status.ExpiresAt) < time.Hour/2) {
				err = fmt.Errorf("it is %s, and expires at %s", status.State, status.ExpiresAt)
			}
			return err
		})
		expectMarker(t, box)
	})
	t.Run("a sandbox that expired is deleted later", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{TTL: proto.MillisOf(time.Second), DeleteAfter: proto.MillisOf(time.Second)})
		harness.Eventually(t, "its deletion", func() error {
			if left := volumesOf(t, sup, box.Name()); len(left) > 0 || !strings.Contains(sup.Log(), "it was stopped for 1s") {
				return fmt.Errorf("it has %v, or did not say why it went", left)
			}
			return nil
		})
	})
	t.Run("a TTL deletes, and retention ends", func(t *testing.T) {
		t.Parallel()
		box := sup.Create(t, harness.Busybox, proto.Spec{TTL: proto.MillisOf(time.Second), OnExpiry: proto.ExpiryDelete})
		harness.Eventually(t, "the record's end", func() error {
			if status, err := box.Status(harness.Context(t)); !errors.Is(err, proto.CodeSandboxNotFound) {
				return errors.Join(fmt.Errorf("its status is %+v", status), err)
			}
			return nil
		})
		if left := slices.Concat(containersOf(t, sup, box.Name()), volumesOf(t, sup, box.Name())); len(left) > 0 || !strings.Contains(sup.Log(), "TTL of 1s ran out") {
			t.Errorf("it left %v, or did not say why it went", left)
		}
	})
}

func TestOperationsQueueAndSurvive(t *testing.T) {
	t.Parallel()
	// A registry that accepts connections and never answers.
	silent := harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))(t)
	defer silent.Close()
	stuck := silent.Addr().String() + "/" + harness.Name("stuck")
	const config = "[lifecycle]\nworkers = 1\nmax_queued = 1\n"
	sup := harness.StartSupervisor(t, harness.Options{Config: config})
	create := func(name, image string) (*proto.Operation, error) {
		return sup.Client.Create(harness.Context(t), proto.Spec{Name: name, Image: image, Network: proto.NetworkNone}, client.NoWait())
	}
	outcome := func(op *proto.Operation) *proto.Operation {
		return harness.Must(sup.Client.Operation(harness.Context(t), op.ID, harness.WaitLimit/2))(t)
	}
	first, second := sup.Sandbox(t, "first"), sup.Sandbox(t, "second")
	image := sup.Image(t, harness.Busybox)

	pulling := harness.Must(create("first", stuck))(t)
	awaitReason(t, first, proto.StatePending, proto.ReasonPulling)
	queued := harness.Must(create("second", image))(t)
	awaitReason(t, second, proto.StatePending, proto.ReasonQueued)
	if _, err := create("third", image); !errors.Is(err, proto.CodeBusy) {
		t.Errorf("with the queue full, create gave %v", err)
	}
	sup.Kill()
	sup.Start(t)
	harness.Must(first.Delete(harness.Context(t)))(t)
	if op := outcome(pulling); !errors.Is(op.Error, proto.CodeSuperseded) {
		t.Errorf("the create of a deleted sandbox gave %+v", op)
	}
	if op := outcome(queued); op.State != proto.OpSucceeded || op.QueueWait == 0 || op.Duration == 0 {
		t.Errorf("the create that was queued gave %+v", op)
	}

	t.Log("a refused create leaves nothing, and frees its name")
	_, err := sup.Client.Create(harness.Context(t), proto.Spec{Name: "first", Image: image, Network: proto.NetworkNone, User: "absent"})
	left := slices.Concat(containersOf(t, sup, "first"), volumesOf(t, sup, "first"))
	if !errors.Is(err, proto.CodeStartFailed) || !strings.Contains(err.Error(), "absent") || len(left) > 0 {
		t.Errorf("with no such user, create gave %v and left %v", err, left)
	}

	t.Log("one that makes no progress fails, and can be started later")
	sup.Options.Config = config + `pending_deadline = "1s"`
	sup.Restart(t)
	if op := outcome(harness.Must(create("first", stuck))(t)); !errors.Is(op.Error, proto.CodeDeadline) {
		t.Errorf("a pull that is stuck gave %+v", op)
	}
	sup.Options.Config = config
	sup.Restart(t)
	sup.Docker(t, "tag", image, stuck)
	sup.Shell(t, awaitReason(t, first, proto.StateFailed, proto.ReasonPullFailed).Hint).OK(t)
	first.Sh(t, "true")
}
