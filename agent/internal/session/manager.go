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
	// descriptorsPerSession is over three times what a session holds, which leaves most to commands and connections.
	descriptorsPerSession = 28
	// interruptTimeout is how long a command has to end on SIGINT, before it is killed.
	interruptTimeout = 2 * time.Second
	maxStartupOutput = 64 << 10
)

// A Manager holds an agent's sessions.
type Manager struct {
	spawner  *process.Spawner
	commands *command.Registry
	defaults proto.SessionDefaults
	limit    int

	mu       sync.Mutex
	sessions map[string]*session
}

// NewManager returns a manager that runs each of the registry's commands that names a session.
func NewManager(spawner *process.Spawner, commands *command.Registry, defaults proto.SessionDefaults) *Manager {
	m := &Manager{spawner: spawner, commands: commands, defaults: defaults, sessions: map[string]*session{}}
	m.limit = min(maxSessions, process.DescriptorLimit()/descriptorsPerSession)
	return m
}

// Start runs a job in its session, which is made on first use.
func (m *Manager) Start(ctx context.Context, job *command.Job) (command.Execution, error) {
	req := job.Request
	for {
		s, made, err := m.findOrAdd(req.FirstUse(m.defaults))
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
		hadShell := s.shell != nil
		if s.turns.release(); hadShell {
			return nil, errClosed(req.Session)
		}
		// The request that was making the session failed, so this one tries to make it.
	}
}

func (m *Manager) startIn(ctx context.Context, s *session, job *command.Job) (command.Execution, error) {
	e, err := s.start(ctx, job)
	if err != nil {
		m.releaseTurn(s)
		return nil, err
	}
	return e, nil
}

// findOrAdd finds a session, or adds one that has no shell yet and gives the caller its turn.
func (m *Manager) findOrAdd(req proto.SessionRequest) (s *session, made bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.sessions[req.Name]; s != nil {
		return s, false, nil
	}
	if len(m.sessions) >= m.limit {
		return nil, false, proto.CodeBusy.Errorf("cannot make session %s: there are %d already, which is the most", req.Name, m.limit).
			WithHint("close the sessions that are no longer needed")
	}
	s = &session{
		spawner: m.spawner, createdAt: time.Now().UTC(), request: req, noTerminal: req.WithoutTerminal(m.defaults),
		startup: startupFiles(&req, m.defaults), requestEnv: map[string]string{},
	}
	maps.Copy(s.requestEnv, req.Env)
	m.sessions[req.Name] = s
	return s, true, s.turns.take(context.Background(), nil)
}

// releaseTurn passes the turn on, and removes a session that never got a shell.
func (m *Manager) releaseTurn(s *session) {
	if s.shell == nil {
		m.remove(s)
	}
	s.turns.release()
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
	s, made, err := m.findOrAdd(req)
	if err != nil {
		return nil, err
	}
	if !made {
		return nil, proto.CodeSessionExists.Errorf("cannot make session %s: there is one already", req.Name).
			WithHint("use it, close it first, or choose another name")
	}
	defer m.releaseTurn(s)
	printed := output.NewLog(maxStartupOutput, m.commands.Budget())
	defer printed.Discard()
	defer printed.Close()
	notice, err := s.replaceShell(ctx, printed.Writer(proto.Stdout))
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
// outlasts that, as a kill does. Jobs that the command started survive SIGINT, but not the kill.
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
		case <-time.After(interruptTimeout):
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
