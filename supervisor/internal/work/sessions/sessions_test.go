package sessions

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
)

const sandboxID = "sb-1"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T) *store.Store {
	t.Helper()
	db, err := store.Open(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	must(t, db.Save(t.Context(), &store.SandboxRow{ID: sandboxID, Name: "box", Body: []byte("{}")}))
	return db
}

func openRegistry(t *testing.T, db Store) *Registry {
	t.Helper()
	r, err := Open(t.Context(), db, slog.New(slog.DiscardHandler))
	must(t, err)
	return r
}

// agentOf returns an agent that makes each session which check does not refuse.
func agentOf(boot string, check func(proto.SessionRequest) error) Agent {
	return Agent{SandboxID: sandboxID, Boot: boot, CreateSession: func(_ context.Context, req proto.SessionRequest) (*proto.Session, error) {
		return &proto.Session{Name: req.Name}, check(req)
	}}
}

func accept(proto.SessionRequest) error { return nil }

func run(t *testing.T, r *Registry, agent Agent, req proto.ExecRequest, outcome proto.Outcome) (*proto.SessionReport, error) {
	t.Helper()
	req.ID = "command"
	result := &proto.Result{ID: req.ID, Outcome: outcome, Session: &proto.SessionReport{Name: req.Session}}
	return result.Session, r.Run(t.Context(), agent, &req, func() (*proto.Result, bool) { return result, false })
}

func TestOnlyTheCommandThatMakesASessionGivesItsSettings(t *testing.T) {
	db := openStore(t)
	r, first := openRegistry(t, db), agentOf("first", accept)
	for i, outcome := range []proto.Outcome{proto.OutcomeNotStarted, proto.OutcomeLost, proto.OutcomeExited} {
		_, err := run(t, r, first, proto.ExecRequest{Session: "s", User: strconv.Itoa(i)}, outcome)
		must(t, err)
	}
	var made []proto.SessionRequest
	second := agentOf("second", func(req proto.SessionRequest) error { made = append(made, req); return nil })
	report, err := run(t, openRegistry(t, db), second, proto.ExecRequest{Session: "s"}, proto.OutcomeExited)
	if err != nil || !report.Fresh || !strings.HasPrefix(report.Notice, lostNotice) || !reflect.DeepEqual(made, []proto.SessionRequest{{Name: "s", User: "1"}}) {
		t.Errorf("%+v, %v, after making %+v", report, err, made)
	}
}

func TestNoCommandOvertakesTheMakingOfItsSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openRegistry(t, fullStore{})
		_, err := r.Create(t.Context(), agentOf("first", accept), proto.SessionRequest{Name: "s", Cwd: "/gone", StartupFiles: []string{"slow"}, User: "dev"})
		must(t, err)
		var made []proto.SessionRequest
		second := agentOf("second", func(req proto.SessionRequest) error {
			time.Sleep(time.Second)
			switch {
			case req.Cwd != "":
				return proto.CodeCwdNotFound
			case len(req.StartupFiles) > 0:
				return proto.CodeDeadline
			}
			made = append(made, req)
			return nil
		})
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() {
				err := r.Run(t.Context(), second, &proto.ExecRequest{Session: "s"}, func() (*proto.Result, bool) {
					if !reflect.DeepEqual(made, []proto.SessionRequest{{Name: "s", User: "dev"}}) {
						t.Errorf("a command was sent after making %+v", made)
					}
					return nil, false
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if report, _ := run(t, r, second, proto.ExecRequest{Session: "s"}, proto.OutcomeExited); !strings.Contains(report.Notice, `"/gone" is gone`) || !strings.Contains(report.Notice, "skipped") {
			t.Errorf("the first result has the notice %q", report.Notice)
		}
	})
}

func TestDormantSessionsCountTowardTheLimit(t *testing.T) {
	r, first, second := openRegistry(t, fullStore{}), agentOf("first", accept), agentOf("second", accept)
	for i := range maxSessions {
		_, err := r.Create(t.Context(), first, proto.SessionRequest{Name: strconv.Itoa(i), EmptyEnv: i > 0})
		must(t, err)
	}
	_, err := r.Create(t.Context(), second, proto.SessionRequest{Name: "in place of the one with no settings"})
	must(t, err)
	if _, err := r.Create(t.Context(), second, proto.SessionRequest{Name: "more"}); !errors.Is(err, proto.CodeBusy) {
		t.Errorf("got %v, want busy", err)
	}
	must(t, r.Close(t.Context(), sandboxID, "1", func() error { return proto.CodeSessionNotFound }))
	_, err = r.Create(t.Context(), second, proto.SessionRequest{Name: "more"})
	must(t, err)
}

func TestAFullStoreIsToldAndFailsNoCall(t *testing.T) {
	r, agent := openRegistry(t, fullStore{}), agentOf("first", accept)
	if made, err := r.Create(t.Context(), agent, proto.SessionRequest{Name: "made", User: "dev"}); err != nil || made.Notice != unsavedNotice {
		t.Errorf("%+v, %v", made, err)
	}
	if report, err := run(t, r, agent, proto.ExecRequest{Session: "used", User: "dev"}, proto.OutcomeExited); err != nil || report.Notice != unsavedNotice {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestADeletedSandboxLeavesNoSessionInTheStore(t *testing.T) {
	db := openStore(t)
	r := openRegistry(t, db)
	create := func(name string, want int) {
		_, err := r.Create(t.Context(), agentOf("first", accept), proto.SessionRequest{Name: name, Env: map[string]string{"KEY": "value"}})
		must(t, err)
		if left, err := db.Sessions(t.Context()); len(left) != want || err != nil {
			t.Errorf("the store has %q, %v", left, err)
		}
	}
	create("early", 1)
	must(t, db.Save(t.Context(), &store.SandboxRow{ID: sandboxID, Name: "box", DeletedAt: time.Now(), Body: []byte("{}")}))
	create("late", 0)
}

type fullStore struct{}

func (fullStore) Sessions(context.Context) ([][]byte, error) { return nil, nil }
func (fullStore) DeleteSession(context.Context, string, string) error {
	return proto.CodeStoreUnavailable
}
func (fullStore) SaveSession(context.Context, string, string, []byte) error {
	return proto.CodeStoreUnavailable
}
