package dialect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// evictions is how many sessions are closed at a time, so that few calls pay for it.
const evictions = 16

// sdkSession is the name that ROCK's SDK gives a session of its own: the time in nanoseconds.
var sdkSession = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^bash-\d{19}$`) })

// createSession closes idle sessions if it must. For each arun with no session, ROCK's SDK makes
// one that it never closes, and a sandbox has a limit.
func (c Call) createSession(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	session, err := c.Backend.CreateSession(ctx, req)
	if !errors.Is(err, proto.CodeBusy) {
		return session, err
	}
	sessions, errSessions := c.Backend.Sessions(ctx)
	commands, errCommands := c.Backend.Commands(ctx)
	processes, errProcesses := c.Backend.Processes(ctx)
	if err := cmp.Or(errSessions, errCommands, errProcesses); err != nil {
		return nil, err
	}
	for _, name := range abandoned(sessions, commands, processes) {
		if err := c.Backend.CloseSession(ctx, name); err != nil && !errors.Is(err, proto.CodeSessionNotFound) {
			return nil, err
		}
	}
	return c.Backend.CreateSession(ctx, req)
}

// abandoned names the SDK's own sessions that run nothing, have no job, and were used least recently.
func abandoned(sessions []proto.Session, commands []proto.Command, processes []proto.Process) []string {
	hasChild := map[int]bool{}
	for _, process := range processes {
		hasChild[process.PPID] = process.PPID != 0
	}
	used := map[string]time.Time{}
	for _, session := range sessions {
		if sdkSession().MatchString(session.Name) && session.CommandID == "" && !hasChild[session.PID] {
			used[session.Name] = session.CreatedAt
		}
	}
	for _, command := range commands {
		if last, ok := used[command.Session]; ok && command.StartedAt.After(last) {
			used[command.Session] = command.StartedAt
		}
	}
	names := slices.SortedFunc(maps.Keys(used), func(a, b string) int { return used[a].Compare(used[b]) })
	return names[:min(len(names), evictions)]
}
