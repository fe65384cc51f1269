package agentconn

import (
	"encoding/base64"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/fault"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Each check refuses a value that no honest agent sends, and cuts its prose to a sane length.

const maxMessage = 4 << 10

var (
	codePattern   = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)
	signalPattern = regexp.MustCompile(`^[A-Za-z0-9+\- ]{1,32}$`)

	// supervisorCodes would have a caller believe something about the supervisor or its own rights.
	supervisorCodes = []proto.Code{
		proto.CodeUnauthorized, proto.CodeForbidden, proto.CodeUnreachable, proto.CodeOperationNotFound,
		proto.CodeSuperseded, proto.CodeEngineUnreachable, proto.CodeStoreUnavailable,
	}
	limits = []proto.Limit{proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk}
)

// CheckError checks a refusal.
func CheckError(e *proto.Error) error {
	e.Message, e.Hint = human.Cut(e.Message, maxMessage), human.Cut(e.Hint, maxMessage)
	if !codePattern.MatchString(string(e.Code)) || strings.HasPrefix(string(e.Code), "sandbox_") || slices.Contains(supervisorCodes, e.Code) {
		return Malformed("an agent has no error code %.64q (it said %.200q)", e.Code, e.Message)
	}
	return nil
}

// CheckResult checks the result of the command with the given id.
func CheckResult(id string, r *proto.Result) error {
	if r.ID != id {
		return Malformed("it is about command %.140q, not %s", r.ID, id)
	}
	switch r.Outcome {
	case proto.OutcomeExited, proto.OutcomeSignaled, proto.OutcomeOOMKilled:
		if r.ExitCode == nil || *r.ExitCode < 0 || *r.ExitCode > 255 {
			return Malformed("outcome %s comes with no exit code from 0 to 255", r.Outcome)
		}
	case proto.OutcomeTimedOut, proto.OutcomeCanceled, proto.OutcomeNotStarted, proto.OutcomeLost:
		if r.ExitCode != nil {
			return Malformed("outcome %s comes with an exit code", r.Outcome)
		}
	default:
		return Malformed("there is no outcome %.64q", r.Outcome)
	}
	switch {
	case r.StdoutBytes < 0 || r.StderrBytes < 0 || r.Duration < 0:
		return Malformed("a count is negative")
	case r.NetworkFailure != "" && r.NetworkFailure != proto.NetworkDenied && r.NetworkFailure != proto.NetworkSupervisorAway:
		return Malformed("there is no network failure %.64q", r.NetworkFailure)
	case r.Signal != nil && !signalPattern.MatchString(*r.Signal):
		return Malformed("there is no signal %.64q", *r.Signal)
	case len(r.LimitsHit) > len(limits) || slices.ContainsFunc(r.LimitsHit, func(l proto.Limit) bool { return !slices.Contains(limits, l) }):
		return Malformed("it names a limit that does not exist")
	case len(r.Hits) > 2*len(limits) || slices.ContainsFunc(r.Hits, func(h proto.Hit) bool { return !slices.Contains(limits, h.Resource) || len(h.Path) > maxMessage }):
		return Malformed("its evidence names a limit or a path that does not exist")
	}
	// An agent of an earlier release sets no fault, and one that does is not taken at its word.
	r.Fault = fault.OfResult(r)
	if r.LimitsHit == nil {
		r.LimitsHit = []proto.Limit{}
	}
	if r.Message = human.Cut(r.Message, maxMessage); r.Session != nil {
		r.Session.Name, r.Session.Notice = human.Cut(r.Session.Name, maxMessage), human.Cut(r.Session.Notice, maxMessage)
	}
	if err := checkOutput(r); err != nil || r.Error == nil {
		return err
	}
	return CheckError(r.Error)
}

func checkOutput(r *proto.Result) error {
	if r.Encoding == "" || r.Encoding == proto.EncodingText {
		return nil
	}
	for _, output := range []string{r.Stdout, r.Stderr, r.StdoutTail, r.StderrTail} {
		if _, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, strings.NewReader(output))); err != nil || r.Encoding != proto.EncodingBase64 {
			return Malformed("its output is neither text nor base64")
		}
	}
	return nil
}

// CheckCommand checks a command that must have the given id.
func CheckCommand(id string, c *proto.Command) error {
	c.Text = human.Cut(c.Text, maxMessage)
	switch {
	case c.ID != id || id == "":
		return Malformed("it is about command %.140q, not %q", c.ID, id)
	case c.State != proto.CommandQueued && c.State != proto.CommandRunning && c.State != proto.CommandEnded:
		return Malformed("there is no command state %.64q", c.State)
	case len(c.Killed) > c.KilledCount || slices.ContainsFunc(c.Killed, func(p proto.Process) bool { return CheckProcess(&p) != nil }):
		return Malformed("its list of killed processes is not valid")
	case c.Result != nil:
		return CheckResult(id, c.Result)
	}
	return nil
}

// CheckListedCommand checks a command in a list.
func CheckListedCommand(c *proto.Command) error { return CheckCommand(c.ID, c) }

// CheckHealth checks an answer to a probe.
func CheckHealth(h *proto.AgentHealth) error {
	return require(h.Health == proto.Healthy || h.Health == proto.Degraded, "its health is neither healthy nor degraded")
}

// CheckResources checks a sandbox's figures.
func CheckResources(r *proto.Resources) error {
	return require(!r.Time.IsZero(), "its figures have no time")
}

// CheckProcess checks a process in a list.
func CheckProcess(p *proto.Process) error { return require(p.PID > 0, "a process has no id") }

// CheckSession checks a session.
func CheckSession(s *proto.Session) error { return require(s.Name != "", "a session has no name") }

// CheckRecord checks a line of an agent's journal.
func CheckRecord(r *proto.LogRecord) error {
	return require(!r.Time.IsZero(), "a log record has no time")
}

// CheckFile checks the description of a file.
func CheckFile(f *proto.FileInfo) error {
	types := []proto.FileType{proto.FileRegular, proto.FileDirectory, proto.FileSymlink, proto.FileSpecial}
	return require(f.Name != "" && f.Size >= 0 && slices.Contains(types, f.Type), "a file has no name, size or type")
}

// CheckListedFile also refuses a name that would lead a caller out of the directory.
func CheckListedFile(f *proto.FileInfo) error {
	if f.Name == "." || f.Name == ".." || strings.ContainsAny(f.Name, "/\x00") {
		return Malformed("a directory cannot hold the name %.140q", f.Name)
	}
	return CheckFile(f)
}

// CheckExpectation checks what was read from the command with the given id, while waiting for one of so many patterns.
func CheckExpectation(id string, patterns int, e *proto.ExpectReply) error {
	if e.NextOffset < 0 || e.Pattern != nil && (*e.Pattern < 0 || *e.Pattern >= patterns) {
		return Malformed("it names an offset or a pattern that does not exist")
	}
	if e.Result != nil {
		return CheckResult(id, e.Result)
	}
	return nil
}

func require(ok bool, problem string) error {
	if ok {
		return nil
	}
	return Malformed("%s", problem)
}
