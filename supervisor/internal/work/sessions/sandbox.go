package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxSessions is the agent's limit. Dormant sessions count toward it.
const maxSessions = 256

const (
	lostNotice    = "the sandbox has restarted since this session was last used, so its shell was lost and this is a fresh one, with the settings that the session was made with"
	dormantNotice = "its shell was lost when the sandbox restarted, and its next command gets a fresh one"
	unsavedNotice = "the supervisor cannot store this session's settings, so they last only until it restarts"
)

// An Agent is one run of a sandbox's agent.
type Agent struct {
	SandboxID, Boot string
	// Defaults are the sandbox's.
	Defaults      proto.SessionDefaults
	CreateSession func(context.Context, proto.SessionRequest) (*proto.Session, error)
}

// Create makes a session and stores its settings. It replaces a dormant session of that name,
// since a caller that makes its session again after a crash expects that to work.
func (r *Registry) Create(ctx context.Context, agent Agent, req proto.SessionRequest) (*proto.Session, error) {
	unlock, err := r.lock(ctx, agent.SandboxID, req.Name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	fits, err := r.admit(ctx, agent, req.Name)
	if err != nil {
		return nil, err
	}
	made, err := agent.CreateSession(ctx, req)
	if err != nil {
		return nil, err
	}
	if !fits || !r.save(ctx, record{SandboxID: agent.SandboxID, Request: req, CreatedAt: time.Now().UTC(), Boot: agent.Boot}) {
		made.Notice = joinClauses(made.Notice, unsavedNotice)
	}
	return made, nil
}

// admit reports whether there is a place for the session's record. At the limit it drops a dormant
// session that has no settings to lose. If none is dormant, refusing is left to the agent.
func (r *Registry) admit(ctx context.Context, agent Agent, name string) (fits bool, err error) {
	all := r.all(agent.SandboxID)
	if _, known := r.get(agent.SandboxID, name); known || len(all) < maxSessions {
		return true, nil
	}
	dormant := slices.DeleteFunc(all, func(s record) bool { return s.Boot == agent.Boot })
	if i := slices.IndexFunc(dormant, func(s record) bool { return !s.hasSettings() }); i >= 0 {
		r.remove(ctx, agent.SandboxID, dormant[i].Request.Name)
		return true, nil
	}
	if len(dormant) > 0 {
		return false, proto.CodeBusy.Errorf("cannot make session %.140q: there are %d already, which is the most, and %d of them are from before the sandbox last started",
			name, maxSessions, len(dormant)).WithHint("close the sessions that are no longer needed")
	}
	return false, nil
}

// Run sees that the agent has the command's session, and then calls send. Send
// returns no result if the command goes on without its caller, and refused is true if the agent did not take it.
func (r *Registry) Run(ctx context.Context, agent Agent, req *proto.ExecRequest, send func() (result *proto.Result, refused bool)) error {
	firstUse, err := r.prepare(ctx, agent, req)
	if err != nil {
		return err
	}
	result, refused := send()
	if firstUse && (refused || result != nil && result.Outcome == proto.OutcomeNotStarted) {
		r.undoFirstUse(context.WithoutCancel(ctx), agent.SandboxID, req)
	}
	r.AddNotice(ctx, agent.SandboxID, result)
	return nil
}

// undoFirstUse forgets a session that the agent did not make, unless another call has made it since.
func (r *Registry) undoFirstUse(ctx context.Context, sandboxID string, req *proto.ExecRequest) {
	unlock, _ := r.lock(ctx, sandboxID, req.Session) // ctx never ends
	defer unlock()
	if session, _ := r.get(sandboxID, req.Session); session.MadeFor == req.ID {
		r.remove(ctx, sandboxID, req.Session)
	}
}

// prepare makes a dormant session again. It stores a new one before its first command is sent,
// since that command may be the one that the sandbox dies under.
func (r *Registry) prepare(ctx context.Context, agent Agent, req *proto.ExecRequest) (firstUse bool, err error) {
	unlock, err := r.lock(ctx, agent.SandboxID, req.Session)
	if err != nil {
		return false, err
	}
	defer unlock()
	session, known := r.get(agent.SandboxID, req.Session)
	switch {
	case known && session.Boot == agent.Boot:
		return false, nil
	case known:
		if session.Notice, err = restore(ctx, agent, session.Request); err != nil {
			return false, err
		}
		session.MadeFor, session.Restored = req.ID, true
	default:
		if fits, err := r.admit(ctx, agent, req.Session); !fits {
			return false, err
		}
		session = record{SandboxID: agent.SandboxID, Request: req.FirstUse(agent.Defaults), CreatedAt: time.Now().UTC(), MadeFor: req.ID}
	}
	session.Boot = agent.Boot
	if !r.save(ctx, session) && !known && session.hasSettings() {
		session.Notice = unsavedNotice
		r.put(session)
	}
	return !known, nil
}

// restore makes a session again, and returns what its caller should be told. It goes without a directory
// that is gone and startup files that have become too slow, but never runs as another user.
func restore(ctx context.Context, agent Agent, req proto.SessionRequest) (notice string, err error) {
	notice = lostNotice
	for {
		made, err := agent.CreateSession(ctx, req)
		switch {
		case err == nil:
			return joinClauses(notice, made.Notice), nil
		case errors.Is(err, proto.CodeSessionExists): // an earlier try worked, and its reply was lost
			return notice, nil
		case errors.Is(err, proto.CodeCwdNotFound) && req.Cwd != "":
			notice = joinClauses(notice, fmt.Sprintf("its directory %.200q is gone, so it starts where commands do", req.Cwd))
			req.Cwd = ""
		case errors.Is(err, proto.CodeDeadline) && len(req.StartupFiles) > 0:
			notice = joinClauses(notice, "its startup files were skipped, since they took too long")
			req.StartupFiles = nil
		case errors.Is(err, proto.CodeUserNotFound):
			return "", proto.CodeUserNotFound.Errorf("cannot start session %s again: the sandbox no longer has its user %.100q", req.Name, req.User).
				WithHint("add that user again, or close the session")
		default:
			return "", err
		}
	}
}

// AddNotice gives a result, which may be nil, the notice that its session has for a caller.
func (r *Registry) AddNotice(ctx context.Context, sandboxID string, result *proto.Result) {
	if result == nil || result.Session == nil {
		return
	}
	name := result.Session.Name
	session, _ := r.get(sandboxID, name)
	if session.MadeFor == result.ID && session.Restored {
		result.Session.Fresh = true // the agent saw a session that was made before the command
	}
	if session.Notice == "" {
		return
	}
	unlock, err := r.lock(ctx, sandboxID, name)
	if err != nil {
		return // the caller has left, so the notice waits for the next result
	}
	defer unlock()
	if session, _ = r.get(sandboxID, name); session.Notice != "" {
		result.Session.Notice, session.Notice = joinClauses(session.Notice, result.Session.Notice), ""
		r.save(ctx, session)
	}
}

// Close calls closeAtAgent, and forgets the session. Closing a dormant one succeeds.
func (r *Registry) Close(ctx context.Context, sandboxID, name string, closeAtAgent func() error) error {
	unlock, err := r.lock(ctx, sandboxID, name)
	if err != nil {
		return err
	}
	defer unlock()
	err = closeAtAgent()
	if _, known := r.get(sandboxID, name); !known || err != nil && !errors.Is(err, proto.CodeSessionNotFound) {
		return err
	}
	r.remove(ctx, sandboxID, name)
	return nil
}

// WithDormant adds the sandbox's dormant sessions to those that its agent has listed, and sorts them by name.
func (r *Registry) WithDormant(agent Agent, listed []proto.Session) []proto.Session {
	for _, session := range r.all(agent.SandboxID) {
		req := &session.Request
		if session.Boot != agent.Boot && !slices.ContainsFunc(listed, func(s proto.Session) bool { return s.Name == req.Name }) {
			listed = append(listed, proto.Session{
				Name: req.Name, User: req.User, Cwd: req.Cwd, NoTerminal: req.WithoutTerminal(agent.Defaults), CreatedAt: session.CreatedAt, Notice: dormantNotice,
			})
		}
	}
	slices.SortFunc(listed, func(a, b proto.Session) int { return cmp.Compare(a.Name, b.Name) })
	return listed
}

func joinClauses(first, second string) string {
	return strings.TrimPrefix(strings.TrimSuffix(first+"; "+second, "; "), "; ")
}
