package monitor

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// killWindow is how long after the limit was reached, or a kill was counted, its effect may first be seen.
const killWindow = 2 * time.Second

// oomCounts sorts the sandbox's OOM kills by who ran out of memory. The kernel's own counter
// includes the kills of the host's OOM killer, and those of a parent cgroup's.
type oomCounts struct{ sandbox, host, unsure int64 }

func (c oomCounts) total() int64 { return c.sandbox + c.host + c.unsure }

func (c oomCounts) since(earlier oomCounts) oomCounts {
	return oomCounts{c.sandbox - earlier.sandbox, c.host - earlier.host, c.unsure - earlier.unsure}
}

// limitFacts is what the cgroup shows just after a kill.
type limitFacts struct {
	// limit is zero for none, and peak is zero if the kernel keeps none.
	limit, peak, cache int64
	// reached is true if the limit was reached just before, and everReached if it was at any time.
	reached, everReached  bool
	unified, limitedAbove bool
}

// add counts kills for whoever the facts show to have run out.
func (c *oomCounts) add(kills int64, f limitFacts) {
	switch {
	case f.limit == 0:
		c.host += kills
	case f.reached && !f.unified && f.cache > f.limit/2:
		// Version 1 also counts reaching the limit when dropping file cache was enough.
		c.unsure += kills
	case f.reached:
		c.sandbox += kills
	case f.peak > 0 && f.peak < f.limit-f.limit/10:
		c.host += kills
	case f.limitedAbove, !f.unified && !f.everReached:
		// The parent may reach the same limit first. Some kernels do not count on version 1.
		c.unsure += kills
	default:
		c.host += kills
	}
}

// hits describes the kills. Those of the host come last.
func (c oomCounts) hits(limit int64) (hits []Hit) {
	killed := func(n int64) string { return "the kernel killed " + count(n, "process", "processes") }
	if n := c.sandbox + c.unsure; n > 0 {
		hit := Hit{Hit: proto.Hit{Resource: proto.LimitMemory, Unsure: c.sandbox == 0}}
		hit.Message, hit.Because = killed(n)+" for lack of memory, at the sandbox's limit of "+human.Size(limit),
			"the sandbox ran out of memory, at its limit of "+human.Size(limit)
		if hit.Unsure {
			hit.Because = "memory ran out, either at the sandbox's limit of " + human.Size(limit) + " or on the host: the counters cannot tell which"
			hit.Message = killed(n) + " because " + hit.Because
		}
		hits = append(hits, hit)
	}
	if c.host > 0 {
		because := "the host ran out of memory, with no limit set on the sandbox"
		if limit > 0 {
			because = "the host, or a cgroup above the sandbox, ran out of memory while the sandbox was under its limit of " + human.Size(limit)
		}
		hits = append(hits, Hit{Hit: proto.Hit{Resource: proto.LimitMemory, Host: true}, Message: killed(c.host) + " because " + because, Because: because})
	}
	return hits
}

// An oomLog follows the cgroup's counters. The monitor's sampling lock guards it.
type oomLog struct {
	counts   oomCounts
	killedAt time.Time
	// timesReached is how often the limit had been reached at the last update, which saw that rise if justReached is set.
	timesReached int64
	justReached  bool
	reachedAt    time.Time
	// victims counts the commands whose end has been put down to a kill.
	victims int64
}

// update takes the kernel's count of kills.
func (l *oomLog) update(c *cgroup, kills int64) {
	now, times := time.Now(), c.timesAtMemoryLimit()
	// The limit is reached some time before the kill is counted, so an earlier update may have seen only that.
	reached := times > l.timesReached || l.justReached || now.Sub(l.reachedAt) < killWindow
	if l.justReached = times > l.timesReached; l.justReached {
		l.timesReached, l.reachedAt = times, now
	}
	if fresh := kills - l.counts.total(); fresh > 0 {
		l.killedAt = now
		l.counts.add(fresh, limitFacts{
			limit: c.limitOfMemory(), peak: c.memoryPeak.Number(""), cache: c.fileCache(),
			reached: reached, everReached: times > 0, unified: c.unified, limitedAbove: c.limitedAbove,
		})
	}
}

// A Verdict says whether an OOM kill is what ended a command.
type Verdict int

// Verdicts.
const (
	NotVictim Verdict = iota
	MaybeVictim
	Victim
)

// victimFacts describe a command that ended with the status of SIGKILL. Inside a container the kernel
// tells how many processes it killed but not which, and the command may have killed itself.
type victimFacts struct {
	// kills were counted while it ran, of which explained are known to have ended other commands.
	kills, explained int64
	sinceKill        time.Duration
	// direct is true if its own process was killed, and false if a shell passed on a child's status.
	direct bool
	// size is the memory of its largest process, and othersSize that of any other command's. Zero is small or unknown.
	size, othersSize int64
	// othersActive is true if another command worked or lost a process around the kill.
	othersActive bool
	limit, tmpfs int64
}

func (f victimFacts) verdict() Verdict {
	// The kernel kills the largest process, which has to hold a fair share of the memory.
	fairShare := int64(32 << 20)
	if f.limit > 0 {
		fairShare = min(fairShare, f.limit/10)
	}
	large := f.limit > 0 && f.size >= f.limit/4 || f.size >= fairShare && 2*f.size >= f.othersSize
	// A small process is picked only if there is no larger, as when files in a tmpfs hold the memory.
	onlyCandidate := !f.othersActive && (f.kills == 1 || !f.direct || f.tmpfs > f.limit/2)
	switch {
	case f.kills == 0, f.direct && !large && f.sinceKill > 2*killWindow:
		return NotVictim
	case f.kills > f.explained && (large || onlyCandidate):
		return Victim
	}
	return MaybeVictim
}
