// Package session keeps named, live shells, and runs the registry's commands in them.
package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	maxSessions = 256
	// descriptorsEach is about four times what a session holds, which leaves most to commands and connections.
	descriptorsEach = 28
	// interruptPatience is how long a command has to end on SIGINT, before it is killed.
	interruptPatience = 2 * time.Second
	maxStartupOutput  = 64 << 10
)

// A Manager holds an agent's sessions.
type Manager struct {
	spawner  *process.Spawner
	commands *command.Registry
	limit    int

	mu       sync.Mutex
	sessions map[string]*session
}

// NewManager returns a manager that runs each of the registry's commands that names a session.
func NewManager(spawner *process.Spawner, commands *command.Registry) *Manager {
	m := &Manager{spawner: spawner, commands: commands, sessions: map[string]*session{}}
	m.limit = min(maxSessions, process.DescriptorLimit()/descriptorsEach)
	commands.SetSessions(m)
	return m
}

// Start runs a job in its session, which is made on first use.
func (m *Manager) Start(ctx context.Context, job *command.Job) (command.Execution, error) {
	req := job.Request
	for {
		s, made, err := m.obtain(proto.SessionRequest{Name: req.Session, Cwd: req.Cwd, Env: req.Env, EmptyEnv: req.EmptyEnv, User: req.User})
		if err != nil {
			return nil, err
		}
		if !made {
			if err := s.turns.take(ctx, job.Queued); err != nil {
				return nil, err
			}
		}
		if !s.isClosed() {
			return m.startIn(ctx, s, job)
		}
		unborn := s.shell == nil
		if s.turns.pass(); !unborn {
			return nil, errClosed(req.Session)
		}
		// The request that was making the session failed, which is no reason for this one to.
	}
}

func (m *Manager) startIn(ctx context.Context, s *session, job *command.Job) (command.Execution, error) {
	e, err := s.start(ctx, job)
	if err != nil {
		m.settle(s)
		return nil, err
	}
	return e, nil
}

// obtain finds a session, or makes one that has no shell yet and whose turn is the caller's.
func (m *Manager) obtain(req proto.SessionRequest) (s *session, made bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sessions[req.Name]; s != nil {
		return s, false, nil
	}
	if len(m.sessions) >= m.limit {
		return nil, false, proto.CodeBusy.Errorf("cannot make session %s: there are %d already, which is the most", req.Name, m.limit).
			WithHint("close the sessions that are no longer needed")
	}
	s = &session{spawner: m.spawner, createdAt: time.Now().UTC(), request: req, given: map[string]string{}}
	maps.Copy(s.given, req.Env)
	m.sessions[req.Name] = s
	return s, true, s.turns.take(context.Background(), nil)
}

// settle passes the turn on, and leaves nothing of a session that never got a shell.
func (m *Manager) settle(s *session) {
	if s.shell == nil {
		m.remove(s)
	}
	s.turns.pass()
}

func (m *Manager) remove(s *session) {
	m.mu.Lock()
	if m.sessions[s.request.Name] == s {
		delete(m.sessions, s.request.Name)
	}
	m.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

// Create makes a session and sources its startup files.
func (m *Manager) Create(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	if err := check(&req); err != nil {
		return nil, err
	}
	s, made, err := m.obtain(req)
	if err != nil {
		return nil, err
	}
	if !made {
		return nil, proto.CodeSessionExists.Errorf("cannot make session %s: there is one already", req.Name).
			WithHint("use it, close it first, or choose another name")
	}
	defer m.settle(s)
	printed := output.NewLog(maxStartupOutput, m.commands.Budget())
	defer printed.Discard()
	defer printed.Close()
	notice, err := s.renew(ctx, printed.Writer(proto.Stdout))
	if err != nil {
		return nil, err
	}
	var startup proto.Result
	printed.Fill(&startup)
	described := s.describe()
	described.Notice, described.StartupOutput = notice, startup.Stdout
	return &described, nil
}

func check(req *proto.SessionRequest) error {
	if req.StartupTimeout < 0 || strings.Contains(req.Cwd+strings.Join(req.StartupFiles, ""), "\x00") {
		return proto.CodeInvalidRequest.Errorf("cannot make a session with a negative timeout, or with a NUL byte in a path").
			WithHint("leave the field out for its default")
	}
	return cmp.Or(ident.Check("a session name", req.Name), command.CheckEnv(req.Env))
}

// List describes the sessions, by name.
func (m *Manager) List() []proto.Session {
	m.mu.Lock()
	all := slices.Collect(maps.Values(m.sessions))
	m.mu.Unlock()
	described := make([]proto.Session, len(all))
	for i, s := range all {
		described[i] = s.describe()
	}
	slices.SortFunc(described, func(a, b proto.Session) int { return cmp.Compare(a.Name, b.Name) })
	return described
}

// Interrupt ends the command that a session is running, if any: with SIGINT, and if it
// outlasts that, as a kill does. Jobs that the command started survive the first only.
func (m *Manager) Interrupt(name string) (*proto.Session, error) {
	s, err := m.find(name)
	if err != nil {
		return nil, err
	}
	if e := s.execution(); e != nil {
		e.canceled.Store(new("the command was interrupted"))
		e.abort(statusInterrupted)
		_ = e.signalProcesses(unix.SIGINT) // the kill follows
		select {
		case <-e.done:
		case <-time.After(interruptPatience):
			m.kill(e, "it went on after an interrupt")
		}
	}
	return new(s.describe()), nil
}

// Close ends a session: its command, those that wait their turn, its shell, and its
// jobs unless they are under nohup.
func (m *Manager) Close(name string) error {
	s, err := m.find(name)
	if err != nil {
		return err
	}
	m.remove(s)
	if e := s.execution(); e != nil {
		m.kill(e, "its session was closed")
	}
	s.mu.Lock()
	sh := s.shell
	s.mu.Unlock()
	if sh != nil {
		sh.hangUp()
	}
	return nil
}

func (m *Manager) kill(e *execution, reason string) {
	_, _ = m.commands.Kill(e.id, proto.KillRequest{Reason: reason}) // its result names any survivor
}

func (m *Manager) find(name string) (*session, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sessions[name]; s != nil {
		return s, nil
	}
	return nil, proto.CodeSessionNotFound.Errorf("cannot find session %.140q: it was never made, was closed, or was lost when the sandbox last stopped", name).
		WithHint("list the sessions; running a command in one makes it")
}

func errClosed(name string) error {
	return proto.CodeSessionNotFound.Errorf("cannot use session %s: it was closed meanwhile", name).WithHint("try again, which makes it anew")
}
