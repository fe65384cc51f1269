package bench

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// flat is the most that a call may slow down and still count as not growing.
const flat = 1.5

// A site is a sandbox, and the supervisor that has it.
type site struct {
	sup *harness.Supervisor
	box *harness.Sandbox
}

// compareCalls times the everyday calls at a large site against a small one.
func compareCalls(b *testing.B, scale string, large, small site) {
	for _, call := range []struct{ name, method, path, body, want string }{
		{"exec", "POST", "/NAME/exec", execTrue, succeeded},
		{"ls", "GET", "", "", `"state"`},
		{"status", "GET", "/NAME", "", `"state"`},
		{"diagnose", "GET", "/NAME/diagnosis", "", `"findings"`},
	} {
		at := func(s site) trial {
			path := "/v1/sandboxes"
			if call.path != "" {
				path += "/" + s.box.Name() + call.path[len("/NAME"):]
			}
			return p50(30, supervisorAt(s.sup).caller(b, call.method+" "+path, call.body, call.want))
		}
		t := race(rounds, at(large), at(small))
		ratio(fmt.Sprintf("`%s`, %s", call.name, scale), t[0], t[1], flat)
	}
}

func benchProcesses(b *testing.B) {
	sup := harness.StartSupervisor(b, harness.Options{})
	with := func(processes int) site {
		box := sup.Create(b, harness.Busybox, proto.Spec{Limits: proto.Limits{PIDs: 4096}})
		box.Sh(b, fmt.Sprintf("for i in $(seq %d); do sleep 3600 & done", processes))
		return site{sup, box}
	}
	compareCalls(b, "1,000 processes against 10", with(1000), with(10))
}

func benchHistory(b *testing.B) {
	const seed = 1000
	with := func(calls int) site {
		sup := harness.StartSupervisor(b, harness.Options{Config: roomyHistory})
		box := sup.Create(b, harness.Debian, proto.Spec{Limits: proto.Limits{Memory: 128 << 20}})
		exec := supervisorAt(sup).caller(b, "POST /v1/sandboxes/"+box.Name()+"/exec", execTrue, succeeded)
		for range seed {
			exec()
		}
		box.Run(b, "python3", "-c", "b'x' * (1 << 30)") // something to diagnose
		sup.Stop(b)
		copyCalls(b, filepath.Join(sup.StateDir, "record.db"), calls/seed-1)
		sup.Start(b)
		box.AwaitState(b, proto.StateRunning)
		if last := harness.Must(box.History(harness.Context(b), proto.TimelineQuery{Last: 1}))(b); last[0].Seq < int64(calls) {
			b.Fatalf("the history has %d calls, want %d", last[0].Seq, calls)
		}
		return site{sup, box}
	}
	compareCalls(b, "history of 1,000,000 calls against 10,000", with(1_000_000), with(10_000))
}

const roomyHistory = "[history]\nsandbox_budget = \"8g\"\ntotal_budget = \"8g\"\n"

// copyCalls repeats a store's real calls, a minute apart, since making a million would take ten minutes.
func copyCalls(b *testing.B, path string, times int) {
	db := harness.Must(sql.Open("sqlite", "file:"+path+"?_pragma=synchronous(off)&_pragma=cache_size(-262144)"))(b)
	defer db.Close()
	harness.Must(db.Exec(`
		CREATE TEMP TABLE seed AS SELECT * FROM calls;
		DELETE FROM calls;
		WITH RECURSIVE copies (n, age) AS (SELECT 0, ?1 UNION ALL SELECT n + 1, age - 1 FROM copies WHERE age > 0)
		INSERT INTO calls (id, started_at, span, kind, request_id, command_id, bytes, body, request)
		SELECT id + n * (SELECT count(*) FROM seed), started_at - age * 60000000000, span, kind, request_id,
			iif(age = 0, command_id, command_id || '-' || n), bytes, body, request
		FROM copies CROSS JOIN seed`, times))(b)
}
