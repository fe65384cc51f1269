package diagnose

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Damage to the system's files leaves no event, so it is read from history. A symptom
// alone is not enough, since a typo also gives "not found". It counts only if an earlier command
// changed the very file that is missed, or the same program worked before when called in the same way.
// Any command can print a symptom, so in the second case the agent must have failed to start the
// program, or the very same text must have gone from success to the status of a program that cannot run.
type damage struct {
	symptom symptom
	// worked is the last time that the program ran, if it ever did.
	worked *command
	// changers changed a file that the symptom points at, the latest first.
	changers []*command
}

// A symptom is a failure that a missing or broken system file would explain.
type symptom struct {
	// program is what could not run, if the failure names it.
	program string
	// files are those that may be at fault. Each may be a pattern.
	files []string
	// complaint is the error message.
	complaint string
}

var (
	programDirs = []string{"/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin"}
	libraryDirs = []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/lib/*", "/usr/lib/*", "/usr/local/lib"}

	libraryComplaint = regexp.MustCompile(`(?m)^.*(?:error while loading shared libraries: |Error loading shared library |ImportError: )(\S+\.so[^\s:]*).*$`)
	programComplaint = regexp.MustCompile(`(?m)^.*?([^\s:]+): (?:command not found|not found|cannot execute.*|No such file or directory|Permission denied)$`)
	etcComplaints    = []struct {
		pattern *regexp.Regexp
		files   []string
	}{
		{regexp.MustCompile(`(?mi)^.*(?:cannot find name for user|unknown uid|no such user|uid not found|unable to find user|unknown user).*$`), []string{"/etc/passwd"}},
		{regexp.MustCompile(`(?mi)^.*(?:failure in name resolution|could not resolve|name or service not known).*$`), []string{"/etc/resolv.conf", "/etc/nsswitch.conf"}},
	}
)

func (r *Record) damages(commands []*command) []*incident {
	var found []*incident
	var current *incident
	var since time.Time
	worked := map[invocation]*command{}
	var changers []*command
	for _, c := range commands {
		if reset := r.lastReset(c.start); reset.After(since) {
			since, current, changers = reset, nil, nil
			clear(worked)
		}
		if s, ok := symptomOf(c); ok {
			d := &damage{symptom: s, worked: worked[c.invoking(s.program)], changers: s.causedBy(changers)}
			if d.worked != nil && c.code() == "" && (!c.couldNotRun() || d.worked.script() != c.script()) && len(d.changers) == 0 {
				d.worked = nil
			}
			switch {
			case d.worked == nil && len(d.changers) == 0:
			case current == nil || len(d.changers) > 0 && d.changers[0].start.After(current.until):
				current = &incident{cause: proto.CauseSystemDamage, at: c.start, until: c.end, damage: d, victims: []*command{c}}
				found = append(found, current)
			default:
				current.until, current.victims = c.end, append(current.victims, c)
			}
		} else if c.succeeded() && c.program() != "" {
			worked[c.invoking(c.program())] = c
		}
		if c.started() && len(systemChanges(c.simpleCommands())) > 0 {
			changers = append(changers, c)
		}
	}
	return found
}

// An invocation is all that decides which file a program's name resolves to. That cd or pytest
// worked in a shell says nothing about a call without one.
type invocation struct {
	program, session, user, path, libraryPath string
	shell                                     bool
}

func (c *command) invoking(program string) invocation {
	req := &c.request
	return invocation{program, req.Session, req.User, req.Env["PATH"], req.Env["LD_LIBRARY_PATH"], len(req.Argv) == 0}
}

// lastReset is when the sandbox last got fresh system files, up to t. Some engines make them afresh at each recovery.
func (r *Record) lastReset(t time.Time) (reset time.Time) {
	for _, event := range r.Events {
		if (succeeded(&event, proto.OpRebuild) || succeeded(&event, proto.OpReset) || event.RecoveredVia == proto.RecoveryRecreated) && !event.Time.After(t) {
			reset = event.Time
		}
	}
	return reset
}

func (r *Record) succeededSince(t time.Time, kind proto.OperationKind) bool {
	return slices.ContainsFunc(r.Events, func(event proto.Event) bool { return succeeded(&event, kind) && event.Time.After(t) })
}

func succeeded(event *proto.Event, kind proto.OperationKind) bool {
	return event.Type == proto.EventOperationSucceeded && event.Operation != nil && event.Operation.Kind == kind
}

// program is the system's program that it starts with. It is empty for one of the user's
// own, which may come and go.
func (c *command) program() string {
	words := c.request.Argv
	if len(words) == 0 {
		words = strings.Fields(c.script())
	}
	if len(words) == 0 {
		return ""
	}
	return systemProgram(words[0])
}

func systemProgram(name string) string {
	if strings.Contains(name, "/") && !slices.Contains(programDirs, path.Dir(name)) {
		return ""
	}
	return path.Base(name)
}

func symptomOf(c *command) (symptom, bool) {
	if c.id == "" || c.upload || !c.failed() || c.lost {
		return symptom{}, false
	}
	if err := cmp.Or(c.result.Error, c.refusal); err != nil {
		switch err.Code {
		case proto.CodeProgramNotFound, proto.CodeNotExecutable:
			return missingProgram(c.program(), err.Message), c.program() != ""
		case proto.CodeShellNotFound:
			return missingProgram("sh", err.Message), true
		case proto.CodeUserNotFound:
			return symptom{files: []string{"/etc/passwd", "/etc/group"}, complaint: err.Message}, true
		default:
			return symptom{}, false
		}
	}
	output := c.output()
	if match := libraryComplaint.FindStringSubmatch(output); match != nil {
		s := symptom{files: append(within(libraryDirs, path.Base(match[1])), "/etc/ld.so.*"), complaint: match[0]}
		if strings.HasPrefix(path.Base(match[0][:strings.IndexByte(match[0]+":", ':')]), c.program()) {
			s.program = c.program()
		}
		return s, true
	}
	for _, known := range etcComplaints {
		if complaint := known.pattern.FindString(output); complaint != "" {
			return symptom{files: known.files, complaint: complaint}, true
		}
	}
	status := c.result.ExitStatus()
	if match := programComplaint.FindStringSubmatch(output); match != nil && (status == proto.ExitNotFound || status == proto.ExitNotExecutable) {
		s := missingProgram(systemProgram(match[1]), match[0])
		found := s.program != ""
		if !path.IsAbs(match[1]) {
			s.program = "" // a shell's own PATH may have changed, so that it worked before proves nothing
		}
		return s, found
	}
	return symptom{}, false
}

// missingProgram includes the loader, without which the kernel says that a program does not exist.
func missingProgram(program, complaint string) symptom {
	return symptom{program: program, files: append(within(programDirs, program), within(libraryDirs, "ld-*")...), complaint: complaint}
}

func within(dirs []string, name string) []string {
	files := make([]string, len(dirs))
	for i, dir := range dirs {
		files[i] = dir + "/" + name
	}
	return files
}

func (s symptom) causedBy(changers []*command) []*command {
	var found []*command
	for _, c := range slices.Backward(changers) {
		if s.changedBy(c) != "" {
			found = append(found, c)
		}
	}
	return found
}

// changedBy is the path in c's text that stands for one of the symptom's files.
func (s symptom) changedBy(c *command) string {
	for _, target := range systemChanges(c.simpleCommands()) {
		for _, file := range s.files {
			if named, _ := path.Match(file, target); named || covers(target, file) || coversLibraries(target, file) {
				return target
			}
		}
	}
	return ""
}

// coversLibraries allows for the directory, such as x86_64-linux-gnu, that file has a star for.
func coversLibraries(target, file string) bool {
	before, after, starred := strings.Cut(file, "/*/")
	rest, inside := strings.CutPrefix(target, before+"/")
	dir, _, _ := strings.Cut(rest, "/")
	return starred && inside && strings.Contains(dir, "linux") && covers(target, before+"/"+dir+"/"+after)
}

func (d *damage) evidence(first *command) []string {
	facts := []string{first.String() + " failed: " + human.Cut(strings.TrimSpace(d.symptom.complaint), 160)}
	if d.worked != nil {
		facts = append(facts, d.symptom.program+" had worked "+relative(d.worked.end, first.start)+", in the same container")
	}
	return facts
}
