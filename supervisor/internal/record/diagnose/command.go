package diagnose

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A command is a call on the sandbox's agent, or the main command. id is empty for a call
// that neither ran nor wrote anything.
type command struct {
	id, text   string
	start, end time.Time
	// running is true if no end is on record. Its end is then the present.
	running bool
	// lost is true if the sandbox or the supervisor ended under it.
	lost bool
	// upload is true for a call that wrote files by itself. Its id is that of its request.
	upload bool
	// readOnly is true for a call that changes nothing.
	readOnly bool
	// killedOnRequest is true if a later call asked for its end.
	killedOnRequest bool
	// result is zero if there is none.
	result proto.Result
	// refusal is the error that it got in place of a result.
	refusal *proto.Error
	// request is zero unless the call ran something.
	request proto.ExecRequest
}

var readOnlyRoutes = func() map[proto.RouteName]bool {
	names := map[proto.RouteName]bool{}
	for _, route := range proto.Routes() {
		names[route.Name] = route.ReadOnly
	}
	return names
}()

func (r *Record) commands() []*command {
	var commands []*command
	byID := map[string]*command{}
	for _, call := range r.Calls {
		if call.Kind == proto.CallLifecycle && call.Upload == nil {
			continue
		}
		c := r.commandOf(&call)
		if earlier := byID[c.id]; earlier != nil && c.repeats(earlier) {
			continue
		}
		if commands = append(commands, c); c.started() {
			byID[c.id] = c
		}
	}
	for _, call := range r.Calls {
		for _, c := range commands {
			c.killedOnRequest = c.killedOnRequest || asksToEnd(&call, c)
		}
	}
	for _, line := range r.LimitResults {
		commands = withResult(commands, &line)
	}
	slices.SortStableFunc(commands, func(a, b *command) int { return a.start.Compare(b.start) })
	return commands
}

// repeats reports whether c is a retry that only fetched the end of an earlier call with its id.
// As a command of its own, it would put that end at the time of the retry, where nothing explains it.
func (c *command) repeats(earlier *command) bool {
	if c.result.Outcome == proto.OutcomeLost {
		return earlier.lost
	}
	return c.result.Outcome != "" && c.result.Outcome == earlier.result.Outcome && c.result.Duration == earlier.result.Duration
}

// asksToEnd reports whether call is a kill of c, or an interrupt or a close of its session, that was made while c ran.
func asksToEnd(call *proto.Call, c *command) bool {
	if call.Error != nil || c.result.Outcome != proto.OutcomeCanceled || !c.overlaps(call.Time.Add(-slack), call.Time) {
		return false
	}
	switch call.Route {
	case proto.RouteKill.Name:
		return strings.Contains(call.Path, proto.RouteKill.Fill(c.id))
	case proto.RouteInterruptSession.Name, proto.RouteCloseSession.Name:
		return c.request.Session != "" && strings.Contains(call.Path+"/", proto.RouteCloseSession.Fill(c.request.Session)+"/")
	default:
		return false
	}
}

func (r *Record) commandOf(call *proto.Call) *command {
	c := &command{text: cmp.Or(call.Summary, string(call.Route)), start: call.Time, refusal: call.Error, readOnly: readOnlyRoutes[call.Route]}
	if call.Result != nil {
		c.result = *call.Result
	}
	c.end = c.start.Add(max(call.Duration, c.result.Duration).Duration())
	c.lost = call.State == proto.CallLost || c.result.Outcome == proto.OutcomeLost
	switch {
	case call.Kind == proto.CallExec:
		c.id = cmp.Or(call.CommandID, c.result.ID, call.RequestID)
		_ = json.Unmarshal(call.Request, &c.request) // one that was cut leaves only its summary
		if unfinished := call.Result == nil && call.Error == nil; unfinished || c.lost && call.Duration == 0 {
			c.end, c.running = r.runEnd(c.start)
			c.lost = c.lost || !c.running
		}
	case call.Upload != nil && call.CommandID == "":
		c.id, c.upload, c.result.Usage.Written = call.RequestID, true, call.Upload.Size
	}
	return c
}

// withResult gives a command the end that its agent logged, unless history has a real one.
func withResult(commands []*command, line *proto.LogRecord) []*command {
	if line.Result == nil {
		return commands
	}
	if line.CommandID == proto.MainCommandID {
		start := line.Time.Add(-line.Result.Duration.Duration())
		return append(commands, &command{id: line.CommandID, text: line.Command, start: start, end: line.Time, result: *line.Result})
	}
	for _, c := range commands {
		if c.id == line.CommandID && (c.lost || c.running) && c.overlaps(line.Time, line.Time) {
			c.result, c.end, c.lost, c.running, c.refusal = *line.Result, line.Time, line.Result.Outcome == proto.OutcomeLost, false, nil
		}
	}
	return commands
}

// runEnd is when the processes that were alive at t had to be gone, or else the present.
func (r *Record) runEnd(t time.Time) (end time.Time, alive bool) {
	for _, event := range r.Events {
		if event.Time.After(t) && (event.Type == proto.EventPreempted || event.Type == proto.EventStateChanged && endsProcesses(event.To)) {
			return event.Time, false
		}
	}
	return r.Now, true
}

// runStart is when the container that was up at t had started.
func (r *Record) runStart(t time.Time) (start time.Time) {
	for _, event := range r.Events {
		if event.Time.Before(t) && startsNewRun(&event) {
			start = event.Time
		}
	}
	return start
}

func startsNewRun(event *proto.Event) bool {
	return event.Type == proto.EventStateChanged && event.To == proto.StateRunning && endsProcesses(event.From) ||
		event.Type == proto.EventRecovered && event.RecoveredVia != proto.RecoveryAdopted && event.RecoveredVia != proto.RecoveryUnpaused
}

func endsProcesses(state proto.State) bool {
	return !slices.Contains([]proto.State{proto.StateRunning, proto.StatePaused, proto.StateUnknown, proto.StateStopping}, state)
}

func (c *command) String() string { return quote(c.text) }

func quote(text string) string {
	const limit = 48
	return "`" + human.Cut(strings.Join(strings.Fields(text), " "), limit) + "`"
}

func (c *command) overlaps(from, to time.Time) bool { return !c.start.After(to) && !c.end.Before(from) }

// started is true for a command that had a process, and for an upload that was taken.
func (c *command) started() bool {
	return c.id != "" && c.result.Outcome != proto.OutcomeNotStarted && (c.refusal == nil || c.lost)
}

func (c *command) succeeded() bool { return c.result.ExitCode != nil && *c.result.ExitCode == 0 }

func (c *command) failed() bool {
	return c.lost || c.refusal != nil || c.result.Outcome != "" && !c.succeeded()
}

func (c *command) refusedWhileDown() bool { return slices.Contains(refusalsWhileDown, c.code()) }

// unanswered reports whether the call got no result because its sandbox was down or out of reach.
func (c *command) unanswered() bool { return c.lost || c.refusedWhileDown() }

// couldNotRun reports whether the agent could not start it, or it exited as a shell or a loader does for a program that cannot run.
func (c *command) couldNotRun() bool {
	status := c.result.ExitStatus()
	return c.code() != "" || status == proto.ExitNotFound || status == proto.ExitNotExecutable
}

// code is the error that kept it from running, if any.
func (c *command) code() proto.Code {
	if err := cmp.Or(c.refusal, c.result.Error); err != nil {
		return err.Code
	}
	return ""
}

// hit reports whether it met the limit.
func (c *command) hit(limit proto.Limit) bool {
	return slices.Contains(c.result.LimitsHit, limit) || c.code() == refusalOf[limit] ||
		limit == proto.LimitMemory && c.result.Outcome == proto.OutcomeOOMKilled || c.hitOf(limit).Host
}

// hitOf returns the result's evidence about a resource. An older agent gives none.
func (c *command) hitOf(limit proto.Limit) proto.Hit {
	if i := slices.IndexFunc(c.result.Hits, func(hit proto.Hit) bool { return hit.Resource == limit }); i >= 0 {
		return c.result.Hits[i]
	}
	return proto.Hit{Resource: limit}
}

var refusalOf = map[proto.Limit]proto.Code{
	proto.LimitMemory: proto.CodeOutOfMemory,
	proto.LimitPIDs:   proto.CodePIDLimit,
	proto.LimitDisk:   proto.CodeDiskFull,
}

// script is its whole text, where the summary may be cut.
func (c *command) script() string {
	return cmp.Or(c.request.Script, strings.Join(c.request.Argv, " "), c.text)
}

// parts splits its text into simple commands, each with the directory that it ran in.
func (c *command) simpleCommands() []simpleCommand { return splitScript(c.script(), c.request.Cwd) }

// output is where a failing program explains itself. A session has only stdout.
func (c *command) output() string {
	if c.request.Session != "" || c.request.Terminal != nil {
		return c.result.Stdout + c.result.StdoutTail
	}
	return c.result.Stderr + c.result.StderrTail
}

// ending completes a sentence about what became of it.
func (c *command) ending() string {
	took := human.Duration(c.end.Sub(c.start))
	switch {
	case c.lost:
		return "was lost after " + took
	case c.refusal != nil:
		return fmt.Sprintf("was refused (%s)", c.refusal.Code)
	case c.result.Error != nil:
		return fmt.Sprintf("could not start (%s)", c.result.Error.Code)
	case c.result.Outcome == proto.OutcomeOOMKilled:
		return "was killed for memory after " + took
	case c.result.Outcome == proto.OutcomeTimedOut:
		return "timed out after " + took
	case c.result.Outcome == proto.OutcomeCanceled:
		return "was cancelled after " + took
	case c.result.Signal != nil:
		return fmt.Sprintf("was ended by %s after %s", *c.result.Signal, took)
	case c.result.ExitCode != nil:
		return fmt.Sprintf("exited %d after %s", *c.result.ExitCode, took)
	case c.upload:
		return "was answered after " + took
	}
	return "is still running"
}
