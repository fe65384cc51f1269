package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// DefaultStartupTimeout bounds a session's startup files, and anything else that is run on its behalf.
const DefaultStartupTimeout = 30 * time.Second

// unattended keeps programs from paging or drawing on a terminal that nobody looks at.
var unattended = map[string]string{"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "SYSTEMD_PAGER": "cat"}

// renew gives the session its first shell, or one like the last. It returns what a user should be told.
func (s *session) renew(ctx context.Context, startupOutput io.Writer) (notice string, err error) {
	old := s.shell
	var left state
	if old != nil {
		<-old.gone
		left = old.reports.last()
		notice = describeEnd(old.child.Wait()) + " earlier, so this is a fresh one: it has the same directory and " +
			"exported variables, but no other variables, functions or jobs"
	}
	sh, err := s.launch(ctx, &left, startupOutput)
	// At first a slow file is the caller's to mend. Later it must not make the session useless.
	if (errors.Is(err, errShellGone) || old != nil && errors.Is(err, proto.CodeDeadline)) && len(s.request.StartupFiles) > 0 {
		s.request.StartupFiles = nil
		notice = joinClauses(notice, "the startup files were skipped, since they ended the shell or took too long")
		sh, err = s.launch(ctx, &left, startupOutput)
	}
	if errors.Is(err, errShellGone) {
		return "", proto.CodeShellNotFound.Errorf("cannot start session %s: its shell ended at once", s.request.Name).
			WithHint("check that the sandbox's bash or sh works, and that it has memory to spare")
	} else if err != nil {
		return "", err
	}
	if old != nil && sh.reports.last().dir != left.dir {
		notice = joinClauses(notice, fmt.Sprintf("that directory is gone, so it is in %q", sh.reports.last().dir))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		sh.kill()
		return "", errClosed(s.request.Name)
	}
	s.shell = sh
	return joinClauses(notice, shellNotice(sh.path)), nil
}

func (s *session) launch(ctx context.Context, left *state, startupOutput io.Writer) (*shell, error) {
	spec, err := s.spec(ctx)
	if err != nil {
		return nil, err
	}
	if left.exports != "" {
		spec.Env, spec.Dir = nil, "/" // so what was unset stays so
	}
	sh, err := startShell(ctx, s.spawner, spec)
	if err != nil {
		return nil, err
	}
	if err := s.furnish(ctx, sh, left, startupOutput); err != nil {
		sh.kill()
		return nil, err
	}
	return sh, nil
}

func (s *session) spec(ctx context.Context) (spec process.Spec, err error) {
	if spec.User, err = s.spawner.User(ctx, s.request.User); err != nil {
		return spec, err
	}
	path, err := s.spawner.Shell(ctx)
	if err != nil {
		return spec, err
	}
	env := maps.Clone(unattended)
	maps.Copy(env, s.request.Env)
	spec.Argv, spec.Dir = []string{path}, s.request.Cwd
	if !s.request.EmptyEnv {
		spec.Env = s.spawner.Environ(spec.User, env)
		return spec, nil
	}
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return spec, nil
}

// furnish sets a new shell up, and gives it what the last one left.
func (s *session) furnish(ctx context.Context, sh *shell, left *state, startupOutput io.Writer) error {
	setup, restore := sh.setup(), sh.pass
	if left.exports != "" {
		restore = fmt.Sprintf("%s\n%s || %s || %s", left.exports, sh.changeDir(left.dir), sh.changeDir(s.spawner.Dir(s.request.Cwd)), sh.changeDir("/"))
	}
	if _, err := sh.attempt(ctx, setup+"\n"+restore, io.Discard); err != nil || len(s.request.StartupFiles) == 0 {
		return err
	}
	limit := cmp.Or(s.request.StartupTimeout.Duration(), DefaultStartupTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		proto.CodeDeadline.Errorf("cannot start session %s: its startup files took more than %s", s.request.Name, human.Duration(limit)).
			WithHint("allow them more time, or run what is slow as a command"))
	defer cancel()
	for _, path := range s.request.StartupFiles {
		if _, err := sh.perform(ctx, sh.include(path), startupOutput); err != nil {
			return err
		}
	}
	_, err := sh.attempt(ctx, restore, io.Discard) // the files may have changed either
	return err
}

// attempt runs a builtin's worth of text on the session's behalf, and reports whether it succeeded.
func (s *shell) attempt(ctx context.Context, text string, output io.Writer) (bool, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, DefaultStartupTimeout,
		proto.CodeDeadline.Errorf("cannot use the session: its shell did not answer in %s", human.Duration(DefaultStartupTimeout)).
			WithHint("try again, which starts a fresh shell"))
	defer cancel()
	return s.perform(ctx, text+" && "+s.pass, output) // so that set -e lets it fail
}

// perform runs text and leaves $? as it was. If ctx ends first, so does the shell.
func (s *shell) perform(ctx context.Context, text string, output io.Writer) (ok bool, err error) {
	status, mark := s.reports.last().status, process.NewMark()
	r, err := s.begin(ctx, order{text: text, mark: mark, output: output, ending: func() {}})
	if err != nil {
		return false, err
	}
	stop := context.AfterFunc(ctx, s.kill)
	ended := r.wait()
	if !stop() {
		s.spawner.Tree.Kill(mark)
		return false, context.Cause(ctx)
	}
	if ended.shellEnded != "" {
		return false, errShellGone
	}
	s.reports.setStatus(status)
	return ended.Code == 0, nil
}
