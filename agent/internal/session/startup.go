package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// DefaultStartupTimeout bounds a session's startup files, and anything else that is run on its behalf.
const DefaultStartupTimeout = 30 * time.Second

// noPagers keeps programs from paging or drawing on a terminal that nobody looks at.
var noPagers = map[string]string{"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "SYSTEMD_PAGER": "cat"}

// bashrcFiles are what an interactive bash reads. Only some distributions have the first.
var bashrcFiles = []string{"/etc/bash.bashrc", "~/.bashrc"}

// A startupFile is sourced by each of a session's shells.
type startupFile struct {
	path string
	// optional files are skipped in silence if they are missing, or if the shell is not bash.
	optional bool
	// own is true if the session's request named it, so that its timeout applies however short that is.
	own bool
}

// startupFiles puts bash's own files first, then the sandbox's, then the session's. Each is listed once.
func startupFiles(req *proto.SessionRequest, defaults proto.SessionDefaults) (files []startupFile) {
	add := func(paths []string, file startupFile) {
		for _, file.path = range paths {
			if i := slices.IndexFunc(files, func(f startupFile) bool { return f.path == file.path }); i >= 0 {
				files[i].optional = false
			} else {
				files = append(files, file)
			}
		}
	}
	if req.Bashrc {
		add(bashrcFiles, startupFile{optional: true})
	}
	add(defaults.StartupFiles, startupFile{})
	add(req.StartupFiles, startupFile{own: true})
	return files
}

// replaceShell gives the session its first shell, or one like the last. It returns what a user should be told.
func (s *session) replaceShell(ctx context.Context, startupOutput io.Writer) (notice string, err error) {
	old := s.shell
	var saved state
	if old != nil {
		<-old.gone
		saved = old.reports.last()
		notice = describeEnd(old.child.Wait()) + " earlier, so this is a fresh one: it has " + describeSaved(&saved, "that shell's last command") +
			", but no other variables, functions or jobs"
	}
	sh, startupNotice, err := s.launch(ctx, &saved, startupOutput)
	// A slow file fails the first shell, so that the caller can fix it. Later it must not make the session useless.
	if (errors.Is(err, errShellGone) || old != nil && errors.Is(err, proto.CodeDeadline)) && len(s.startup) > 0 {
		s.startup = nil
		sh, _, err = s.launch(ctx, &saved, startupOutput)
		startupNotice = "the startup files were skipped, since they ended the shell or took too long"
	}
	if errors.Is(err, errShellGone) {
		return "", proto.CodeShellNotFound.Errorf("cannot start session %s: its shell ended at once", s.request.Name).
			WithHint("check that the sandbox's bash or sh works, and that it has memory to spare")
	} else if err != nil {
		return "", err
	}
	if dir := sh.reports.last().dir; old != nil && dir != saved.dir {
		notice = joinClauses(notice, fmt.Sprintf("that directory is gone, so it is in %q", dir))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		sh.kill()
		return "", errClosed(s.request.Name)
	}
	s.shell = sh
	return joinClauses(notice, startupNotice, shellNotice(sh.path)), nil
}

// launch starts a shell, sources the startup files, and gives it the state that the last one saved.
func (s *session) launch(ctx context.Context, saved *state, startupOutput io.Writer) (_ *shell, notice string, err error) {
	spec, err := s.spec(ctx)
	if err != nil {
		return nil, "", err
	}
	if saved.exports != "" {
		spec.Env, spec.Dir = nil, "/" // so that a variable that was unset stays unset
	}
	sh, err := startShell(ctx, s.spawner, spec)
	if err != nil {
		return nil, "", err
	}
	restore := sh.succeed
	if saved.exports != "" {
		restore = fmt.Sprintf("%s\n%s || %s || %s", saved.exports, sh.changeDir(saved.dir), sh.changeDir(s.spawner.Dir(s.request.Cwd)), sh.changeDir("/"))
	}
	if _, err = sh.try(ctx, sh.setup()+"\n"+restore); err == nil && len(s.startup) > 0 {
		if notice, err = s.sourceStartupFiles(ctx, sh, startupOutput); err == nil {
			_, err = sh.try(ctx, restore) // the files may have changed the directory or the variables
		}
	}
	if err != nil {
		sh.kill()
		return nil, "", err
	}
	return sh, notice, nil
}

func (s *session) spec(ctx context.Context) (spec process.Spec, err error) {
	if spec.User, err = s.spawner.User(ctx, s.request.User); err != nil {
		return spec, err
	}
	path, err := s.spawner.Shell(ctx)
	if err != nil {
		return spec, err
	}
	spec.Argv, spec.Dir, spec.Terminal = []string{path}, s.request.Cwd, !s.noTerminal
	env := map[string]string{}
	if spec.Terminal {
		maps.Copy(env, noPagers)
	}
	maps.Copy(env, s.request.Env)
	if !s.request.EmptyEnv {
		spec.Env = s.spawner.Environ(spec.User, env)
		return spec, nil
	}
	for name, value := range env {
		spec.Env = append(spec.Env, name+"="+value)
	}
	return spec, nil
}

// sourceStartupFiles returns a notice that names the files that could not be read.
// The files that a request did not name get no less than the default time.
func (s *session) sourceStartupFiles(ctx context.Context, sh *shell, output io.Writer) (notice string, err error) {
	limit := cmp.Or(s.request.StartupTimeout.Duration(), DefaultStartupTimeout)
	firstOwn := slices.IndexFunc(s.startup, func(f startupFile) bool { return f.own })
	if firstOwn < 0 {
		firstOwn = len(s.startup)
	}
	inherited, err := s.source(ctx, sh, s.startup[:firstOwn], max(limit, DefaultStartupTimeout), output)
	if err != nil {
		return "", err
	}
	own, err := s.source(ctx, sh, s.startup[firstOwn:], limit, output)
	return joinClauses(inherited, own), err
}

func (s *session) source(ctx context.Context, sh *shell, files []startupFile, limit time.Duration, output io.Writer) (notice string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit,
		proto.CodeDeadline.Errorf("cannot start session %s: its startup files took more than %s", s.request.Name, human.Duration(limit)).
			WithHint("create the session with a longer startup timeout, or run what is slow as a command"))
	defer cancel()
	for _, file := range files {
		readable, err := sh.try(ctx, sh.testReadable(file.path))
		switch {
		case err != nil:
			return "", err
		case file.optional && (!readable || !isBash(sh.path)):
			continue
		case !readable:
			notice = joinClauses(notice, fmt.Sprintf("the startup file %.200q is missing or cannot be read", file.path))
		}
		if _, err := sh.runInternal(ctx, sh.source(file.path), output); err != nil {
			return "", err
		}
	}
	return notice, nil
}
