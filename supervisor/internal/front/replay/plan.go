package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// A plan is all that a replay will do. Making one does no I/O.
type plan struct {
	spec     proto.Spec
	steps    []*step
	warnings []string
	comparison
	// revisions are the original's, and start is the one that the replay begins with. An export of the first release has none.
	revisions []proto.Revision
	start     *proto.Revision
	// masked holds the names of variables whose values the export hides.
	masked map[string]bool
	// started holds the seq of the step that starts each command.
	started map[string]int64
	// inputs holds what later calls sent to each command.
	inputs map[string][]*proto.Upload
}

// A step has one of command and act, unless it is skipped.
type step struct {
	call    *proto.Call
	command *proto.ExecRequest
	act     action
	report  proto.ReplayStep
	// afterInterruption is true if the sandbox is to be stopped first.
	afterInterruption bool
	// limits are those that held when the call began, if the history says.
	limits *proto.Limits
	// replaces describes the new container of a rebuild or a reset.
	replaces *proto.Revision
}

type action func(context.Context, *calls.Sandbox) error

func newPlan(export *Export, q proto.ReplayQuery, now time.Time) (*plan, error) {
	rows, err := until(export.Calls, q.Until, now)
	if err != nil {
		return nil, err
	}
	p := &plan{spec: export.Spec, revisions: export.Revisions, masked: map[string]bool{}, started: map[string]int64{}, inputs: map[string][]*proto.Upload{}}
	if p.comparison, err = newComparison(q); err != nil {
		return nil, err
	}
	for i := range rows {
		if rows[i].Route == proto.RouteInput.Name {
			p.inputs[rows[i].CommandID] = append(p.inputs[rows[i].CommandID], rows[i].Upload)
		}
	}
	p.startFrom(rows)
	p.spec.ReplayOf = cmp.Or(export.Spec.Name, "an export")
	// The original's client may have deferred its deadlines, and none does that for a replay. It still must not stay for ever.
	if s := &p.spec; cmp.Or(s.TTL, s.IdleTimeout, s.OrphanTimeout) != 0 {
		s.TTL, s.OrphanTimeout, s.IdleTimeout = 0, 0, max(s.TTL, s.OrphanTimeout, s.IdleTimeout, proto.MillisOf(time.Hour))
	}
	if p.spec.Name = q.Into; q.Into == "" {
		p.spec.Name = freshName(export.Spec.Name)
	}
	p.spec.Env = p.unmasked(p.spec.Env)
	if len(p.spec.Mounts) > 0 && !q.WithMounts {
		p.warn("the original's host mounts are left out: --with-mounts adds them, and lets the replay write to them")
		p.spec.Mounts = nil
	}
	rest := export.Calls[len(rows):]
	next := slices.IndexFunc(rest, func(c proto.Call) bool { return matters(&c) })
	var missing, last int64
	for i := range rows {
		call := rows[i]
		missing, last = missing+call.Seq-last-1, call.Seq
		// A command that was running where the replay stops may owe its end to a step that is left out.
		if next >= 0 && call.Result != nil && !endedBefore(&call, &rest[next]) {
			call.Result = nil
		}
		if matters(&call) {
			p.steps = append(p.steps, p.stepFor(&call))
		}
	}
	p.interrupt(export.Interruptions)
	if missing > 0 {
		p.warn("%d calls are not in this history: they were filtered out, dropped for age or space, or never recorded", missing)
	}
	if len(p.masked) > 0 {
		p.warn("the export hides the values of %s, so they are not set: export it with --with-secrets",
			human.Cut(strings.Join(slices.Sorted(maps.Keys(p.masked)), ", "), 200))
	}
	return p, nil
}

func (p *plan) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

func freshName(original string) string {
	const keep, digits = 32, 6
	suffix := ident.New("replay")[:len("replay-")+digits]
	if original == "" {
		return suffix
	}
	return original[:min(len(original), keep)] + "-" + suffix
}

func (p *plan) unmasked(env map[string]string) map[string]string {
	env = maps.Clone(env)
	for name, value := range env {
		if value == proto.Masked {
			p.masked[name] = true
			delete(env, name)
		}
	}
	return env
}

// until returns the calls up to the one that limit names: by sequence number, request or command id, or time.
func until(rows []proto.Call, limit string, now time.Time) ([]proto.Call, error) {
	if limit = strings.TrimSpace(limit); limit == "" {
		return rows, nil
	}
	through := func(past func(proto.Call) bool) []proto.Call {
		if i := slices.IndexFunc(rows, past); i >= 0 {
			return rows[:i]
		}
		return rows
	}
	if seq, err := strconv.ParseInt(limit, 10, 64); err == nil && seq >= 0 {
		return through(func(c proto.Call) bool { return c.Seq > seq }), nil
	}
	if i := slices.IndexFunc(rows, func(c proto.Call) bool { return c.RequestID == limit || c.CommandID == limit }); i >= 0 {
		return rows[:i+1], nil
	}
	if t, err := human.ParseTime(limit, now); err == nil {
		return through(func(c proto.Call) bool { return c.Time.After(t) }), nil
	}
	return nil, proto.CodeInvalidRequest.Errorf("cannot stop at %.140q: no call has that id, and it is no number or time", limit).
		WithHint("take a number from the SEQ column of `bulkhead history`")
}

// matters reports whether a call may have changed what is in the sandbox. One of a route
// that this release does not know may have.
func matters(call *proto.Call) bool {
	if call.Route == proto.RouteAttach.Name {
		return call.Upload != nil
	}
	return call.Route != "" && !idleRoutes[call.Route]
}

var idleRoutes = func() map[proto.RouteName]bool {
	idle := map[proto.RouteName]bool{}
	for _, route := range proto.Routes() {
		idle[route.Name] = route.ReadOnly ||
			slices.Contains([]proto.Route{proto.RouteCreate, proto.RouteDelete, proto.RouteExtend, proto.RouteCommit, proto.RouteTake, proto.RouteCreateSnapshot, proto.RouteFork, proto.RouteCreateWatch, proto.RouteCloseWatch}, route)
	}
	return idle
}()
