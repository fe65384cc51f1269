package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A session is a name, a line of commands, and the shells that serve it one after another.
type session struct {
	spawner   *process.Spawner
	createdAt time.Time
	turns     queue

	// Whoever has the turn owns request and given, and may change the fields under mu.
	request proto.SessionRequest
	// given has every variable that a request set.
	given map[string]string

	mu      sync.Mutex
	shell   *shell
	running *execution
	closed  bool
}

// An execution is a command of the registry's that runs in a session.
type execution struct {
	*run
	id      string
	log     *output.Log
	session *session
	report  proto.SessionReport
	// canceled is why the session, and not the registry, ended it.
	canceled atomic.Pointer[string]
	// done is closed once the session is free for the next command.
	done chan struct{}
}

// start runs a job once its turn has come. The turn passes on when the job ends.
func (s *session) start(ctx context.Context, job *command.Job) (*execution, error) {
	e := &execution{id: job.ID, log: job.Output, session: s, report: proto.SessionReport{Name: s.request.Name}, done: make(chan struct{})}
	err := errShellGone
	// A shell that was killed a moment ago may still look alive.
	for tries := 0; errors.Is(err, errShellGone) && tries < 2; tries++ {
		e.run, err = s.try(ctx, job, &e.report)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = e
	return e, nil
}

func (s *session) try(ctx context.Context, job *command.Job, report *proto.SessionReport) (*run, error) {
	req := job.Request
	first := s.shell == nil
	if first || !s.shell.alive() {
		notice, err := s.renew(ctx, io.Discard)
		if err != nil {
			return nil, err
		}
		report.Fresh, report.Notice = true, notice
	}
	if !first {
		if err := s.shell.regainTerminal(ctx); err != nil {
			return nil, err
		}
		if err := s.adapt(ctx, req); err != nil {
			return nil, err
		}
	}
	return s.shell.begin(ctx, order{
		text: req.Script, stdin: job.Stdin, typed: req.OpenStdin || req.Terminal != nil, window: req.Terminal,
		mark: job.Mark, output: job.Output.Writer(proto.Stdout), ending: job.Output.Ending,
	})
}

// adapt gives a shell that was made earlier the directory and variables that a request asks for.
func (s *session) adapt(ctx context.Context, req *proto.ExecRequest) error {
	sh := s.shell
	if req.User != "" {
		u, err := s.spawner.User(ctx, req.User)
		if err != nil {
			return err
		}
		if u.UID != sh.user.UID || u.GID != sh.user.GID {
			return proto.CodeInvalidRequest.Errorf("cannot run as user %s in session %s, whose shell is user %s's", u.Name, req.Session, sh.user.Name).
				WithHint("use another session for that user")
		}
	}
	if req.Cwd != "" {
		dir := s.spawner.Dir(req.Cwd)
		if ok, err := sh.attempt(ctx, sh.changeDir(dir), io.Discard); err != nil {
			return err
		} else if !ok {
			return proto.CodeCwdNotFound.Errorf("cannot start in %.200q: the session's shell cannot enter it", dir).
				WithHint("make the directory first, or start in another")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		if ok, err := sh.attempt(ctx, sh.export(name, req.Env[name]), io.Discard); err != nil {
			return err
		} else if !ok {
			return proto.CodeInvalidRequest.Errorf("cannot set %.100q in session %s: it is read-only, or is no name for a shell variable", name, req.Session).
				WithHint("set it for one program instead, with env")
		}
		s.given[name] = req.Env[name]
	}
	return nil
}

// Wait returns once the command has ended, and passes the turn on.
func (e *execution) Wait() command.Exit {
	s := e.session
	defer close(e.done)
	defer s.turns.pass()
	ended := e.wait()
	exit := command.Exit{Exit: ended.Exit, Session: &e.report, Env: maps.Clone(s.given)}
	if why := e.canceled.Load(); why != nil {
		exit.Canceled = *why
	}
	if ended.shellEnded == "" && e.suspectsSyntax(ended.Code) && e.shell.cannotParse(e.mark) {
		e.report.SyntaxError, exit.Code = true, statusMisuse
		e.shell.reports.setStatus(exit.Code)
	}
	if ended.shellEnded != "" {
		e.report.Ended = true
		e.report.Notice = joinClauses(e.report.Notice, ended.shellEnded+"; the next command gets a fresh one, with the same directory and exported variables")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = nil
	return exit
}

// suspectsSyntax spares most failures a check. Older bash gives bad syntax in a sourced
// file the status 1, but names that file in no other complaint.
func (e *execution) suspectsSyntax(status int) bool {
	if status != 1 {
		return status == statusMisuse
	}
	var printed proto.Result
	e.log.Fill(&printed)
	file := e.shell.words.Replace(textPath + ": ")
	return strings.Contains(printed.Stdout, file) || strings.Contains(printed.StdoutTail, file)
}

func (s *session) describe() proto.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	described := proto.Session{Name: s.request.Name, CreatedAt: s.createdAt}
	if sh := s.shell; sh != nil {
		described.Shell, described.User, described.Cwd, described.Notice = sh.path, sh.user.Name, sh.reports.last().dir, shellNotice(sh.path)
		if sh.alive() {
			described.PID = sh.child.PID
		}
	}
	if s.running != nil {
		described.CommandID = s.running.id
	}
	return described
}

func (s *session) execution() *execution {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.running
}

func shellNotice(path string) string {
	if isBash(path) {
		return ""
	}
	return "the sandbox has no bash, so the session's shell is " + path
}

func describeEnd(exit process.Exit) string {
	if exit.Signal != 0 {
		return "the shell was ended by " + cmp.Or(unix.SignalName(exit.Signal), exit.Signal.String())
	}
	return fmt.Sprintf("the shell exited with status %d", exit.Code)
}

func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), "; ")
}

func (s *session) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}
