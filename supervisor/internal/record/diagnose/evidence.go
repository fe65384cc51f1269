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
	proto.ReasonHostOOM:           "The host ran out of memory, and the kernel killed the sandbox's agent",
	proto.ReasonKilledExternally:  "The container was killed from outside Bulkhead",
	proto.ReasonStoppedExternally: "The container was stopped from outside Bulkhead",
	proto.ReasonRemovedExternally: "The container was removed from outside Bulkhead",
	proto.ReasonHostReboot:        "The host restarted",
	proto.ReasonEngineRestart:     "The container engine restarted, and took the container down with it",
	proto.ReasonEngineUnreachable: "The container engine could not be reached",
	proto.ReasonAgentCrashed:      "The agent, which is the sandbox's PID 1, ended",
	proto.ReasonAgentUnresponsive: "The agent stopped answering",
	proto.ReasonPullFailed:        "The image could not be pulled",
	proto.ReasonUnschedulable:     "No host could take the sandbox",
	proto.ReasonPreempted:         "The cluster took the sandbox's place away",
}

// summary says what happened, in one sentence.
func (r *Record) summary(in *incident) string {
	if in.change != nil {
		if in.gotStopSignal() {
			return "The agent, which is the sandbox's PID 1, got its stop signal, and not from the engine"
		}
		if headline, known := headlines[reasonCode(in.change)]; known {
			return headline + callsNote(in)
		}
	}
	limit := r.limitAt(in.at, in.limit)
	switch in.cause {
	case proto.CauseOOM:
		return "The sandbox ran out of memory" + limitNote(limit, human.Size) + ", and the kernel killed a process in it"
	case proto.CausePIDLimit:
		return "The sandbox ran out of processes" + limitNote(limit, count) + ", and forks were refused"
	case proto.CauseDiskFull:
		return diskSummary(in)
	case proto.CauseHostOOM:
		return "The host ran out of memory, and the kernel killed a process in the sandbox, which was under its own limit"
	case proto.CauseTimedOut:
		return "A command ran past its timeout, and was ended"
	case proto.CauseCPUStarved:
		return "The sandbox's processes were starved by its own CPU limit"
	case proto.CauseSupervisorAway:
		return "A command lost the network, because the supervisor that carries it was away"
	case proto.CauseNetworkDenied:
		return in.denialSummary()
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
		return degradations[r.Sandbox.StateReason.Code].headline
	default:
	}
	if in.change == nil {
		return "The result of a command was lost, though the sandbox kept running"
	}
	return "The sandbox ended, and nothing on record says why"
}

func diskSummary(in *incident) string {
	where := ""
	if in.path != "" {
		where = " in " + in.path
	}
	if in.host {
		return "A disk of the host filled up, so the sandbox had no space" + where
	}
	return "The sandbox ran out of disk space" + where
}

// callsNote says whether a call was running when the sandbox was stopped or paused, or came only afterwards.
func callsNote(in *incident) string {
	if !in.deliberate() && in.cause != proto.CausePaused || len(in.victims) == 0 {
		return ""
	}
	if slices.ContainsFunc(in.victims, func(c *command) bool { return c.start.Before(in.noticed) }) {
		return ", while a call was running"
	}
	return fmt.Sprintf(", %s before a call was made on it", human.Duration(in.victims[0].start.Sub(in.noticed)))
}

func limitNote(limit int64, write func(int64) string) string {
	if limit == 0 {
		return ""
	}
	return " (limit " + write(limit) + ")"
}

// evidence lists the facts: what was seen, what it did to calls, and how it ended. Times
// are relative to the incident, so that they read the same in every zone.
func (r *Record) evidence(in *incident, commands []*command) []string {
	var facts []string
	switch {
	case in.damage != nil:
		return append(in.damage.evidence(in.victims[0]), abridge(callOutcomes(in, in.victims[1:]), "calls failed")...)
	case in.cause == proto.CauseDegraded:
		return append([]string{r.Sandbox.StateReason.Message}, r.useAt(r.Now)...)
	case in.cause == proto.CauseNetworkDenied:
		facts = in.denialFacts()
	case in.cause == proto.CauseCPUStarved, in.cause == proto.CauseSupervisorAway:
		facts = []string{in.detail}
	case in.change != nil:
		facts = r.outageFacts(in)
	}
	if in.limit != "" {
		facts = append(facts, r.limitFacts(in, commands)...)
	}
	facts = append(facts, abridge(callOutcomes(in, in.victims), "calls were hit")...)
	for _, later := range r.recoveryFacts(in) {
		facts = append(filter(facts, func(fact string) bool { return !strings.Contains(later, fact) }), later)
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
	if in.deliberate() || reasonCode(change) == proto.ReasonPausedByUser {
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
		return slices.Concat(facts, r.lastOutput(in), r.useAt(in.at))
	case proto.CauseStartFailed:
		return append(facts, r.lastOutput(in)...)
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

// earlierOOM says that an earlier OOM kill did not end the container, though the engine's OOMKilled flag suggests so.
func (r *Record) earlierOOM(in *incident) []string {
	for _, event := range slices.Backward(r.Events) {
		hit := event.Type == proto.EventLimitHit && event.Pressure != nil && event.Pressure.Resource == proto.LimitMemory
		if hit && event.Time.Before(in.at) && event.Time.After(r.runStart(in.at)) {
			return []string{"the last OOM kill was " + relative(event.Time, in.at) + ", and the agent outlived it"}
		}
	}
	return nil
}

var fatal = regexp.MustCompile(`^(bulkhead-agent: |panic: |fatal error: |runtime: |SIG[A-Z]+: |exec .*: )`)

// lastOutput quotes the line in which the agent said why it died, or else its last, unless the reason has.
func (r *Record) lastOutput(in *incident) []string {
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
	if in.unsure {
		facts = append(facts, "the counters cannot tell whether the sandbox or its host ran out")
	}
	if raised := r.pressureBefore(in.at.Add(-time.Second), in.limit); raised != nil {
		facts = append(facts, fmt.Sprintf("a warning came %s: %s", relative(raised.Time, in.at), raised.Pressure.Message))
	}
	if in.limit != proto.LimitDisk {
		return append(facts, in.killedProcess()...)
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

// killedProcess names the process that an OOM kill most likely took, where no result tells of it.
func (in *incident) killedProcess() []string {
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

// callOutcomes says what became of each call, those that failed first.
func callOutcomes(in *incident, victims []*command) []string {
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

// recoveryFacts says how the incident ended.
func (r *Record) recoveryFacts(in *incident) []string {
	if in.change == nil {
		if _, alive := r.runEnd(in.at); alive || len(in.hits) > 0 {
			return []string{"the sandbox itself kept running"}
		}
		return nil
	}
	var facts []string
	var via proto.Recovery
	for _, event := range in.later {
		via = cmp.Or(event.RecoveredVia, via)
		if event.Type == proto.EventStateChanged && (event.To == proto.StateQuarantined || event.To == proto.StateMissing) {
			facts = append(facts, fmt.Sprintf("it became %s: %s", event.To, reasonText(&event)))
		}
	}
	if in.until.IsZero() {
		return facts
	}
	fact := "it was running again " + relative(in.until, in.at)
	if via != "" {
		fact += " (" + string(via) + ")"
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
