package session

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A session is a named queue of commands, and the shells that run them one after another.
type session struct {
	spawner   *process.Spawner
	createdAt time.Time
	request   proto.SessionRequest
	// noTerminal is the request's choice, or else the sandbox's.
	noTerminal bool
	turns      queue

	// Whoever has the turn owns startup and requestEnv, and may change the fields under mu.
	startup []startupFile
	// requestEnv has every variable that a request set, so that the logs can mask their values.
	requestEnv map[string]string

	mu      sync.Mutex
	shell   *shell
	running *execution
	closed  bool
}

// An execution is a caller's command that runs in a session.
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
		e.run, err = s.startInShell(ctx, job, &e.report)
	}
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = e
	return e, nil
}

func (s *session) startInShell(ctx context.Context, job *command.Job, report *proto.SessionReport) (*run, error) {
	req := job.Request
	if req.Terminal != nil && s.noTerminal {
		return nil, proto.CodeInvalidRequest.Errorf("cannot give the command a terminal: session %s has none", req.Session).
			WithHint("run it outside the session, or in a session that has a terminal")
	}
	first := s.shell == nil
	if first || !s.shell.alive() {
		notice, err := s.replaceShell(ctx, io.Discard)
		if err != nil {
			return nil, err
		}
		report.Fresh, report.Notice = true, notice
	}
	if !first {
		if err := s.shell.restoreForeground(ctx); err != nil {
			return nil, err
		}
		if err := s.applyRequest(ctx, req); err != nil {
			return nil, err
		}
	}
	return s.shell.begin(ctx, task{
		text: req.Script, stdin: job.Stdin, openStdin: req.OpenStdin || req.Terminal != nil, window: req.Terminal,
		mark: job.Mark, output: job.Output.Writer(proto.Stdout), outputEnding: job.Output.Ending,
	})
}

// applyRequest gives a shell that was made earlier the directory and variables that a request asks for.
func (s *session) applyRequest(ctx context.Context, req *proto.ExecRequest) error {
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
		if ok, err := sh.try(ctx, sh.changeDir(dir)); err != nil {
			return err
		} else if !ok {
			return proto.CodeCwdNotFound.Errorf("cannot start in %.200q: the session's shell cannot enter it", dir).
				WithHint("make the directory first, or start in another")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(req.Env)) {
		if ok, err := sh.try(ctx, sh.export(name, req.Env[name])); err != nil {
			return err
		} else if !ok {
			return proto.CodeInvalidRequest.Errorf("cannot set %.100q in session %s: it is read-only, or is no name for a shell variable", name, req.Session).
				WithHint("set it for one program instead, with env")
		}
		s.requestEnv[name] = req.Env[name]
	}
	return nil
}

// Wait returns once the command has ended, and passes the turn on.
func (e *execution) Wait() command.Exit {
	s := e.session
	defer close(e.done)
	defer s.turns.release()
	ended := e.wait()
	exit := command.Exit{Exit: ended.Exit, Session: &e.report, Env: maps.Clone(s.requestEnv)}
	if why := e.canceled.Load(); why != nil {
		exit.Canceled = *why
	}
	if ended.shellEnded == "" && e.mayBeSyntaxError(ended.Code) && e.shell.hasSyntaxError(e.mark) {
		e.report.SyntaxError, exit.Code = true, statusMisuse
		e.shell.reports.setStatus(exit.Code)
	}
	if ended.Code == 0 && !e.openStdin && len(e.stdin) == 0 {
		e.report.Notice = joinClauses(e.report.Notice, nestedShellNotice(e.text))
	}
	if ended.shellEnded != "" {
		saved := e.shell.reports.last()
		e.report.Ended = true
		e.report.Notice = joinClauses(e.report.Notice, ended.shellEnded, "the next command gets a fresh one, with "+describeSaved(&saved, "this command"))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = nil
	return exit
}

// mayBeSyntaxError rules out most failures, since checking the syntax costs a process. Older bash gives
// bad syntax in a sourced file the status 1, but names that file in no other error message.
func (e *execution) mayBeSyntaxError(status int) bool {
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
	described := proto.Session{Name: s.request.Name, CreatedAt: s.createdAt, NoTerminal: s.noTerminal}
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

func (s *session) isClosed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}
