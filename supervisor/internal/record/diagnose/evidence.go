package diagnose

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var headlines = map[proto.ReasonCode]string{
	proto.ReasonStoppedByUser:     "The sandbox was stopped on request",
	proto.ReasonDeletedByUser:     "The sandbox was deleted on request",
	proto.ReasonPausedByUser:      "The sandbox was paused on request",
	proto.ReasonPausedExternally:  "The container was paused from outside Bulkhead",
	proto.ReasonExpired:           "The sandbox's time was up",
	proto.ReasonDiskPressure:      "The sandbox kept growing past its disk limit, so the supervisor halted it",
	proto.ReasonOOM:               "The sandbox ran out of memory, and the kernel killed its agent",
	proto.ReasonKilledExternally:  "The container was killed from outside Bulkhead",
	proto.ReasonStoppedExternally: "The container was stopped from outside Bulkhead",
	proto.ReasonRemovedExternally: "The container was removed from outside Bulkhead",
	proto.ReasonHostReboot:        "The host restarted",
	proto.ReasonEngineRestart:     "The container engine restarted, and took the container down with it",
	proto.ReasonEngineUnreachable: "The container engine could not be reached",
	proto.ReasonAgentCrashed:      "The agent, which is the sandbox's PID 1, ended",
	proto.ReasonAgentUnresponsive: "The agent stopped answering",
	proto.ReasonPullFailed:        "The image could not be pulled",
	proto.ReasonUnschedulable:     "No node could take the sandbox",
	proto.ReasonPreempted:         "The cluster took the sandbox's place away",
}

// summary says what happened, in one sentence.
func (r *Record) summary(in *incident) string {
	if in.change != nil {
		if exit := in.change.Exit; in.cause == proto.CauseAgentCrashed && exit != nil && exit.Code == 0 && reasonCode(in.change) != proto.ReasonAgentUnresponsive {
			return "The agent, which is the sandbox's PID 1, got its stop signal, and not from the engine"
		}
		if headline, known := headlines[reasonCode(in.change)]; known {
			return headline + beforeCalls(in)
		}
	}
	limit := r.limitAt(in.at, in.limit)
	switch in.cause {
	case proto.CauseOOM:
		return "The sandbox ran out of memory" + limitNote(limit, human.Size) + ", and the kernel killed a process in it"
	case proto.CausePIDLimit:
		return "The sandbox ran out of processes" + limitNote(limit, count) + ", and forks were refused"
	case proto.CauseDiskFull:
		return "The sandbox ran out of disk space" + strings.TrimSuffix(" in "+in.path(), " in ")
	case proto.CauseSystemDamage:
		return "Files of the sandbox's own system are missing or broken"
	case proto.CauseStartFailed:
		if in.change.Operation != nil {
			return "The container that a rebuild made could not be started"
		}
		return "The sandbox could not be started"
	case proto.CausePaused:
		return "The sandbox was paused"
	case proto.CauseDegraded:
		return troubles[r.Sandbox.StateReason.Code].headline
	default:
		return "The sandbox ended, and nothing on record says why"
	}
}

// beforeCalls points out the commonest surprise: the call failed because its sandbox was already stopped.
func beforeCalls(in *incident) string {
	deliberate := in.cause == proto.CauseStoppedByUser || in.cause == proto.CauseExpired || in.cause == proto.CausePaused
	if !deliberate || len(in.victims) == 0 {
		return ""
	}
	if late := keep(in.victims, func(c *command) bool { return c.start.After(in.at) }); len(late) > 0 {
		return fmt.Sprintf(", %s before a call was made on it", human.Duration(late[0].start.Sub(in.at)))
	}
	return ", while a call was running"
}

func limitNote(limit int64, write func(int64) string) string {
	if limit == 0 {
		return ""
	}
	return " (limit " + write(limit) + ")"
}

// path is the file system that filled, if it is known and is not the sandbox's whole disk.
func (in *incident) path() string {
	if len(in.hits) == 0 || in.hits[0].Path == "/" {
		return ""
	}
	return in.hits[0].Path
}

// evidence lists the facts: what was seen, what it did to calls, and how it ended. Times
// are relative to the incident, so that they read the same in every zone.
func (r *Record) evidence(in *incident, commands []*command) []string {
	var facts []string
	switch {
	case in.damage != nil:
		return append(in.damage.evidence(in.victims[0]), abridge(harm(in, in.victims[1:]), "calls failed")...)
	case in.cause == proto.CauseDegraded:
		return append([]string{r.Sandbox.StateReason.Message}, r.useAt(r.Now)...)
	case in.change != nil:
		facts = r.outageFacts(in)
	}
	if in.limit != "" {
		facts = append(facts, r.limitFacts(in, commands)...)
	}
	facts = append(facts, abridge(harm(in, in.victims), "calls were hit")...)
	for _, later := range r.aftermath(in) {
		facts = append(keep(facts, func(fact string) bool { return !strings.Contains(later, fact) }), later)
	}
	if !r.At.IsZero() && r.distance(in) > slack {
		facts = append(facts, "nothing was recorded at the very time asked about; this was "+relative(in.at, r.At))
	}
	return facts
}

func (r *Record) outageFacts(in *incident) []string {
	change := in.change
	if change.Operation != nil && change.Operation.Error != nil {
		return []string{change.Operation.Error.Message}
	}
	if in.cause == proto.CauseStoppedByUser || in.cause == proto.CauseExpired || reasonCode(change) == proto.ReasonPausedByUser {
		return []string{reasonText(change) + strings.TrimSuffix(", in request "+change.RequestID, ", in request ")}
	}
	// Where the engine's own figures are at hand, these reasons only repeat the summary.
	restated := []proto.ReasonCode{proto.ReasonKilledExternally, proto.ReasonStoppedExternally, proto.ReasonAgentCrashed, proto.ReasonOOM}
	var facts []string
	if change.Exit == nil || !slices.Contains(restated, reasonCode(change)) {
		facts = append(facts, cmp.Or(reasonText(change), "it became "+string(change.To)))
	}
	if change.Exit != nil && change.Exit.Code >= 0 {
		facts = append(facts, exitFacts(change.Exit)...)
	}
	switch in.cause {
	case proto.CauseAgentCrashed, proto.CauseUnknown:
		return slices.Concat(facts, r.lastWords(in), r.useAt(in.at))
	case proto.CauseStartFailed:
		return append(facts, r.lastWords(in)...)
	case proto.CauseKilledExternally:
		return append(facts, r.earlierOOM(in)...)
	default:
		return facts
	}
}

func exitFacts(exit *proto.Exit) []string {
	fact := fmt.Sprintf("the container exited with status %d", exit.Code)
	if name := unix.SignalName(syscall.Signal(exit.Code - 128)); name != "" && name != exit.Signal {
		fact += " (" + name + ")"
	}
	if exit.Signal != "" && exit.Code == 0 {
		fact += ", after the engine was asked to stop it"
	} else if exit.Signal != "" {
		fact += ", after the engine was asked to send it " + exit.Signal
	}
	if exit.OOM {
		fact += ", just after the kernel killed for memory"
	}
	if exit.Message != "" {
		return []string{fact, "the engine says: " + exit.Message}
	}
	return []string{fact}
}

// earlierOOM heads off the wrong conclusion that the engine's own OOMKilled flag invites.
func (r *Record) earlierOOM(in *incident) []string {
	for _, event := range slices.Backward(r.Events) {
		hit := event.Type == proto.EventLimitHit && event.Pressure != nil && event.Pressure.Resource == proto.LimitMemory
		if hit && event.Time.Before(in.at) && event.Time.After(r.lifeStart(in.at)) {
			return []string{"the last OOM kill was " + relative(event.Time, in.at) + ", and the agent outlived it"}
		}
	}
	return nil
}

var fatal = regexp.MustCompile(`^(bulkhead-agent: |panic: |fatal error: |runtime: |SIG[A-Z]+: |exec .*: )`)

// lastWords quotes the line in which the agent said why it died, or else its last, unless the reason has.
func (r *Record) lastWords(in *incident) []string {
	var words []string
	for _, line := range r.Console {
		if line.Time.Before(in.at.Add(-5*time.Second)) || line.Time.After(in.change.Time) || strings.TrimSpace(line.Message) == "" {
			continue
		}
		if strings.Contains(reasonText(in.change), strings.TrimPrefix(line.Message, "bulkhead-agent: ")) {
			return nil
		}
		words = []string{"the agent printed: " + human.Cut(line.Message, 160)}
		if fatal.MatchString(line.Message) {
			break
		}
	}
	return words
}

func (r *Record) limitFacts(in *incident, commands []*command) []string {
	var facts []string
	if len(in.hits) > 0 {
		fact := in.hits[0].Message
		if len(in.hits) > 1 && in.change == nil { // an outage's times are not those of the reports
			fact += fmt.Sprintf(" (reported %d times in %s)", len(in.hits), human.Duration(max(in.until.Sub(in.at), 0)))
		}
		facts = append(facts, fact)
	}
	if raised := r.pressureBefore(in.at.Add(-time.Second), in.limit); raised != nil {
		facts = append(facts, fmt.Sprintf("a warning came %s: %s", relative(raised.Time, in.at), raised.Pressure.Message))
	}
	if in.limit != proto.LimitDisk {
		return append(facts, in.vanished()...)
	}
	if users := r.suspects(in, commands); len(users) > 0 {
		// Samples are coarser than commands, so growth is only a fact about one that wrote alone.
		first := users[0].command
		grown := r.diskGrowth(first)
		before, _ := r.sampleAt(first.start)
		shared := slices.ContainsFunc(commands, func(c *command) bool {
			return c != first && c.result.Usage.Written > grown/20 && c.overlaps(before.Time, first.end.Add(slack))
		})
		if grown >= 1<<20 && !shared {
			facts = append(facts, fmt.Sprintf("the disk grew by %s during %s", human.Size(grown), first))
		}
	}
	return facts
}

// vanished names the process that an OOM kill most likely took, where no result tells of it.
func (in *incident) vanished() []string {
	if in.limit != proto.LimitMemory || slices.ContainsFunc(in.victims, func(c *command) bool { return c.result.Outcome == proto.OutcomeOOMKilled }) {
		return nil
	}
	const dead = "X"
	var largest proto.Process
	for _, hit := range in.hits {
		for _, p := range hit.Top {
			if p.State == dead && p.Memory > largest.Memory {
				largest = p
			}
		}
	}
	if largest.PID == 0 {
		return nil
	}
	return []string{fmt.Sprintf("process %d, which had %s, was gone just after: %s", largest.PID, human.Size(largest.Memory), quote(cmp.Or(largest.Args, largest.Command)))}
}

// harm says what became of each call, those that failed first.
func harm(in *incident, victims []*command) []string {
	var failed, survived []string
	for _, c := range victims {
		fact := fmt.Sprintf("%s %s", c, c.ending())
		if !c.started() && c.start.After(in.at) {
			fact += " " + relative(c.start, in.at)
		}
		if c.failed() && !slices.Contains(failed, fact) {
			failed = append(failed, fact)
		} else if !c.failed() {
			survived = append(survived, fact+", though the limit was hit meanwhile")
		}
	}
	return append(failed, survived...)
}

// aftermath says how the incident ended.
func (r *Record) aftermath(in *incident) []string {
	if in.change == nil {
		if _, alive := r.lifeEnd(in.at); alive || len(in.hits) > 0 {
			return []string{"the sandbox itself kept running"}
		}
		return nil
	}
	var facts []string
	var step proto.Recovery
	for _, event := range in.later {
		step = cmp.Or(event.RecoveredVia, step)
		if event.Type == proto.EventStateChanged && (event.To == proto.StateQuarantined || event.To == proto.StateMissing) {
			facts = append(facts, fmt.Sprintf("it became %s: %s", event.To, reasonText(&event)))
		}
	}
	if in.until.IsZero() {
		return facts
	}
	fact := "it was running again " + relative(in.until, in.at)
	if step != "" {
		fact += " (" + string(step) + ")"
	}
	return append(facts, fact)
}

func abridge(facts []string, rest string) []string {
	const most = 3
	if len(facts) <= most {
		return facts
	}
	return append(facts[:most-1:most-1], fmt.Sprintf("%d more %s", len(facts)-most+1, rest))
}

func relative(t, to time.Time) string {
	if t.After(to) {
		return human.Duration(t.Sub(to)) + " later"
	}
	return human.Duration(to.Sub(t)) + " before"
}

func count(n int64) string { return strconv.FormatInt(n, 10) }

func share(amount, limit int64, write func(int64) string) string {
	if limit == 0 {
		return write(amount)
	}
	return write(amount) + " of " + write(limit)
}
