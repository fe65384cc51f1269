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
	"strings"
	"sync"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestAgentOutlivesMemoryFaults(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{
		Limits: proto.Limits{Memory: 256 * agentMiB, CPUs: 1.5}, DockerFlags: []string{"--tmpfs", "/big:size=1g"},
	})
	const hog = `python3 -c 'x = b"x" * (400 << 20)'`

	t.Run("one hog", func(t *testing.T) {
		r := b.script(t, hog)
		agentOutcome(t, r, proto.OutcomeOOMKilled, 137, proto.LimitMemory)
		if agentSays(t, r.Message, "256 MiB"); r.Usage.PeakMemory < 200*agentMiB {
			t.Errorf("its usage was %+v", r.Usage)
		}
		agentSays(t, b.event(t, proto.EventLimitHit, proto.LimitMemory).Message, "killed 1 process")
		b.unharmed(t)
		agentOutcome(t, b.script(t, "kill -9 $$"), proto.OutcomeSignaled, 137)
		agentOutcome(t, b.script(t, hog+"; exit 0"), proto.OutcomeExited, 0, proto.LimitMemory)
	})
	t.Run("pressure is raised, with who holds it, and cleared", func(t *testing.T) {
		id := b.detach(t, proto.ExecRequest{Argv: []string{"python3", "-c", `import time; x = b"x" * (218 << 20); print("held", flush=True); time.sleep(600)`}})
		b.expect(t, id, "held")
		health := b.health(t)
		if p := health.Pressure; health.Health != proto.Degraded || len(p) != 1 || p[0].Resource != proto.LimitMemory {
			t.Errorf("got %+v, with memory %+v", health, health.Resources.Memory)
		}
		harness.Eventually(t, "an event that names the command", func() error {
			p := b.event(t, proto.EventPressureRaised, proto.LimitMemory)
			return agentWant(len(p.Holders) > 0 && p.Top[0].CommandID == id && p.Holders[0].CommandID == id, "got %+v", p)
		})
		b.kill(t, id, 0)
		b.event(t, proto.EventPressureCleared, proto.LimitMemory)
		r := b.health(t).Resources
		if b.health(t).Health != proto.Healthy || r.Memory.OOMKills != 2 || r.Memory.Limit != 256*agentMiB || r.PIDs.Limit != 512 || r.CPU.Limit != 1.5 || r.CPU.Used == 0 {
			t.Errorf("got %+v, %+v and %+v", r.Memory, r.PIDs, r.CPU)
		}
	})
	t.Run("a hog that is forked at once goes before its shell", func(t *testing.T) {
		for range *agentRepeat {
			agentOutcome(t, b.Run(t, "sh", "-c", "dd if=/dev/zero of=/dev/null bs=400M count=1; exit 0"), proto.OutcomeExited, 0, proto.LimitMemory)
		}
	})
	t.Run("many small workers", func(t *testing.T) {
		for range *agentRepeat {
			before := b.health(t).Resources.Memory.OOMKills
			// Each holds its memory while it waits on a pipe that nobody reads.
			id := b.detach(t, proto.ExecRequest{Script: `for i in $(seq 60); do (dd if=/dev/zero bs=6M count=1 status=none | sleep 600) & done; wait`})
			harness.Eventually(t, "an OOM kill", func() error {
				c := harness.Must(b.Command(harness.Context(t), id, proto.CommandQuery{}))(t)
				return agentWant(b.health(t).Resources.Memory.OOMKills > before+5 || c.Result != nil, "too few")
			})
			if r := b.kill(t, id, 0).Result; !slices.Contains(r.LimitsHit, proto.LimitMemory) {
				t.Errorf("got %+v", r)
			}
			b.unharmed(t)
		}
	})
	t.Run("a tmpfs filled past the limit", func(t *testing.T) {
		// The second round has only a few MiB to fill, which dd can do before the agent has raised its OOM score.
		const fill = `until read score </proc/self/oom_score_adj; [ "$score" = 1000 ]; do :; done; exec dd if=/dev/zero of="$1" bs=64k`
		for round := range 2 {
			r := b.Run(t, "sh", "-c", fill, "sh", fmt.Sprint("/big/f", round))
			agentOutcome(t, r, proto.OutcomeOOMKilled, 137, proto.LimitMemory)
			if round == 0 && r.Usage.Written < 200*agentMiB {
				t.Errorf("its usage was %+v", r.Usage)
			}
			b.processes(t, "")
		}
		harness.Check(t, b.RemoveFile(harness.Context(t), proto.FileQuery{Path: "/big/f0"}))
		b.unharmed(t)
	})
}

func TestAgentNamesAnIdleProcessThatMemoryCost(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{Limits: proto.Limits{Memory: 128 * agentMiB}})
	server := b.detach(t, proto.ExecRequest{Argv: []string{"python3", "-c", `import time; x = b"x" * (80 << 20); print("held", flush=True); time.sleep(600)`}})
	b.expect(t, server, "held")
	// The sleep is the fault: the agent takes no census while nothing stirs.
	b.Sh(t, "sleep 5; dd if=/dev/zero of=/dev/null bs=50M count=1")
	agentOutcome(t, b.wait(t, server), proto.OutcomeOOMKilled, 137, proto.LimitMemory)
	if p := b.event(t, proto.EventLimitHit, proto.LimitMemory); len(p.Holders) == 0 || p.Holders[0].CommandID != server {
		t.Errorf("got %+v", p)
	}
}

func TestAgentOutlivesThePIDLimit(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{PIDs: 64}})
	for round := range *agentRepeat {
		b.Sh(t, "touch victim")
		// A shell gives up at its first refused fork, so a second takes the PID that the first frees.
		id := b.detach(t, proto.ExecRequest{Script: "(while :; do sleep 600 & done); sleep 600 & echo full; wait"})
		b.expect(t, id, "full")

		var group sync.WaitGroup
		for i := range 64 {
			group.Go(func() {
				ctx := harness.Context(t)
				var err error
				switch i % 4 {
				case 0:
					_, err = b.Health(ctx)
				case 1:
					_, err = b.Processes(ctx)
				case 2:
					_, err = b.StatFile(ctx, proto.FileQuery{Path: "victim"})
				default:
					var r *proto.Result
					if r, err = b.Exec(ctx, proto.ExecRequest{Argv: []string{"true"}}); err == nil {
						err = agentWant(r.Outcome == proto.OutcomeNotStarted && r.Error.Code == proto.CodePIDLimit && slices.Contains(r.LimitsHit, proto.LimitPIDs) &&
							strings.Contains(r.Message, "of 64: command "+id+" holds") && r.Error.Hint == "bulkhead kill box "+id, "got %+v", r)
					}
				}
				if err != nil {
					t.Errorf("round %d, call %d: %v", round, i, err)
				}
			})
		}
		group.Wait()
		harness.Check(t, b.RemoveFile(harness.Context(t), proto.FileQuery{Path: "victim"}))
		if p := b.event(t, proto.EventLimitHit, proto.LimitPIDs); round == 0 && (p.Holders[0].CommandID != id || p.Holders[0].Amount < 30) {
			t.Errorf("got %+v", p)
		}
		r := b.kill(t, id, 0).Result
		if agentOutcome(t, r, proto.OutcomeCanceled, 130, proto.LimitPIDs); round == 0 && r.Usage.PeakProcesses < 30 {
			t.Errorf("its usage was %+v", r.Usage)
		}
		b.unharmed(t)
	}
	r := b.script(t, "(while :; do sleep 600 & done); exit 0")
	agentOutcome(t, r, proto.OutcomeExited, 0, proto.LimitPIDs)
	agentSays(t, r.Message, "refused 1 fork", "64 PIDs")
}

func TestAgentOutlivesAFullDisk(t *testing.T) {
	t.Parallel()
	few := harness.Name("few") // Podman takes this option only for a volume.
	harness.SharedEngine(t).Docker(t, "volume", "create", "--opt", "type=tmpfs", "--opt", "device=tmpfs", "--opt", "o=nr_inodes=50", few)
	b := startAgentBox(t, harness.Debian, harness.AgentOptions{
		DockerFlags: []string{"--tmpfs", "/data:size=16m", "--volume", few + ":/few"}, Args: []string{"--log-dir", "/data/logs"},
	})
	agentOutcome(t, b.script(t, "head -c 32M /dev/zero >/data/f; rm /data/f"), proto.OutcomeExited, 0, proto.LimitDisk)

	r := b.script(t, "head -c 32M /dev/zero >/data/f 2>/dev/null; exit 0")
	agentOutcome(t, r, proto.OutcomeExited, 0, proto.LimitDisk)
	if agentSays(t, r.Message, "/data", "16 MiB"); r.Usage.Written < 15*agentMiB {
		t.Errorf("its usage was %+v", r.Usage)
	}
	agentOutcome(t, b.script(t, "echo ok"), proto.OutcomeExited, 0)
	agentOutcome(t, b.Do(t, proto.ExecRequest{Argv: []string{"sleep", "600"}, Timeout: 1}), proto.OutcomeTimedOut, 124)
	agentOutcome(t, b.script(t, "echo more >/data/g"), proto.OutcomeExited, 1, proto.LimitDisk)
	harness.Eventually(t, "records dropped, and counted", func() error {
		b.unharmed(t)
		return agentWant(b.health(t).DroppedLogs > 0, "none")
	})
	if p := b.event(t, proto.EventPressureRaised, proto.LimitDisk); p.Path != "/data" || b.health(t).Health != proto.Degraded {
		t.Errorf("got %+v", p)
	}
	harness.Check(t, b.RemoveFile(harness.Context(t), proto.FileQuery{Path: "/data/f"}))
	b.Sh(t, "until grep -q 'until grep' /data/logs/command.log; do sleep 0.02; done")

	r = b.script(t, "touch /few/{1..60}")
	agentOutcome(t, r, proto.OutcomeExited, 1, proto.LimitDisk)
	agentSays(t, r.Message, "/few ran out of inodes")
	b.unharmed(t)
}

func TestAgentOutlivesAShortageOfDescriptors(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{DockerFlags: []string{"--ulimit", "nofile=256:256"}})
	var ids []string
	for {
		c := harness.Must(b.Detach(harness.Context(t), proto.ExecRequest{Argv: []string{"sleep", "600"}}))(t)
		if c.Result != nil {
			if c.Result.Error.Code != proto.CodeOutOfDescriptors || len(ids) < 50 {
				t.Fatalf("after %d commands: %+v", len(ids), c.Result.Error)
			}
			break
		}
		ids = append(ids, c.ID)
	}

	// Clients that connect, and stall in the middle of a request.
	var stalled []net.Conn
	for range 100 {
		conn := harness.Must(net.Dial("unix", b.Socket))(t)
		stalled = append(stalled, conn)
		fmt.Fprint(conn, "POST /v1/exec HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\n\r\n{")
	}
	if len(b.processes(t, "")) != len(ids) {
		t.Error("ps is incomplete")
	}
	b.kill(t, ids[0], 0)
	b.Close()
	harness.Eventually(t, "a new client refused by name", func() error {
		stalled = append(stalled, harness.Must(net.Dial("unix", b.Socket))(t))
		b.Close()
		_, err := b.Health(harness.Context(t))
		return agentWant(errors.Is(err, proto.CodeBusy), "got %v", err)
	})
	for _, conn := range stalled {
		_ = conn.Close()
	}
	b.Await(t)
	b.unharmed(t)
}

func TestAgentRefusesTooManyCommands(t *testing.T) {
	t.Parallel()
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{Limits: proto.Limits{PIDs: 1024}, DockerFlags: []string{"--ulimit", "nofile=4096:4096"}})
	var id string
	for range 512 {
		id = b.detach(t, proto.ExecRequest{Argv: []string{"sleep", "600"}})
	}
	if _, err := b.Exec(harness.Context(t), proto.ExecRequest{Argv: []string{"true"}}); !errors.Is(err, proto.CodeBusy) {
		t.Errorf("got %v", err)
	}
	b.kill(t, id, 0)
	b.unharmed(t)
}

func TestAgentOutlivesAPanic(t *testing.T) {
	t.Parallel()
	program := filepath.Join(harness.Dir(t), "faulty")
	build := exec.Command("go", "build", "-buildvcs=false", "-trimpath", "-ldflags=-s -w", "-o", program, "../agent/internal/daemon/testdata/faulty")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	harness.Run(t, build).OK(t)
	b := startAgentBox(t, harness.Busybox, harness.AgentOptions{DockerFlags: []string{"--volume", program + ":/faulty:ro", "--entrypoint", "/faulty"}})

	conn := harness.Must(net.Dial("unix", b.Socket))(t)
	defer conn.Close()
	fmt.Fprint(conn, "GET /bug HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")
	agentSays(t, string(harness.Must(io.ReadAll(conn))(t)), "500 Internal Server Error", `"code":"internal"`)
	agentSays(t, fmt.Sprint(b.records(t)), "a bug in a handler")
	harness.Eventually(t, "the other panic in the log", func() error {
		return agentWant(strings.Contains(fmt.Sprint(b.records(t)), "a bug in background work"), "it is not there")
	})
	b.unharmed(t)
}
