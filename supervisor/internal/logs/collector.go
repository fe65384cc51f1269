package logs

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// What a record costs against a sandbox's rate, beyond its bytes: each takes time to
// decode, and an event is a write to the store.
const (
	recordCost = 256
	eventCost  = 128 << 10
)

// A Source is the sandbox that records belong to, whatever they themselves claim.
type Source struct {
	ID, Name, RunID string
}

// A Collector takes in one sandbox's records, each exactly once. It keeps no position
// but the logs themselves, so no crash can put the two out of step.
//
// A flood is not dropped here but read slowly. The sandbox's own rotation then drops it,
// at no cost to the host, and the jump in the numbers is recorded as a gap.
type Collector struct {
	archive *Archive
	source  Source
	pace    *rate.Limiter
	// notice sees each of the agent's records before it is stored, and so at least once.
	notice func(*proto.LogRecord)

	mu sync.Mutex
	// boot and seq are those of the agent's last record that was stored.
	boot string
	seq  int64
	// printed is the time of the last console line that was stored, and alike counts the lines of that time.
	printed time.Time
	alike   int
}

// NewCollector goes on from where a sandbox's logs end. It reads bytesPerSecond at most, after a burst.
func (a *Archive) NewCollector(ctx context.Context, source Source, bytesPerSecond int64, notice func(*proto.LogRecord)) (*Collector, error) {
	const burstSeconds = 4
	burst := max(int(burstSeconds*bytesPerSecond), maxLine+recordCost+eventCost)
	c := &Collector{archive: a, source: source, pace: rate.NewLimiter(rate.Limit(bytesPerSecond), burst), notice: notice}
	for _, log := range agentLogs {
		err := a.newestFirst(ctx, source.ID, log, func(record *proto.LogRecord) bool {
			if c.isNew(record) {
				c.boot, c.seq = record.Boot, record.Seq
			}
			return record.Seq == 0
		})
		if err != nil {
			return nil, err
		}
	}
	return c, a.newestFirst(ctx, source.ID, proto.LogConsole, func(record *proto.LogRecord) bool {
		if c.alike > 0 && !record.Time.Equal(c.printed) {
			return false
		}
		c.printed = record.Time
		c.alike++
		return true
	})
}

// newestFirst visits a log's records while visit returns true.
func (a *Archive) newestFirst(ctx context.Context, id string, log proto.LogName, visit func(*proto.LogRecord) bool) error {
	const everything = 1<<63 - 1
	s := &search{archive: a}
	return s.backwards(ctx, id, log, everything, func(line []byte, _ int64) bool {
		record, err := Hit{Line: line}.Record()
		return err != nil || visit(&record)
	})
}

// Position is what to ask the agent for.
func (c *Collector) Position() proto.JournalQuery {
	c.mu.Lock()
	defer c.mu.Unlock()
	return proto.JournalQuery{Boot: c.boot, After: c.seq}
}

// TakeJournal stores an agent's records until they end or one cannot be written. Several
// streams may be taken at once, such as a drain beside one that follows.
func (c *Collector) TakeJournal(ctx context.Context, records iter.Seq2[proto.LogRecord, error]) error {
	for record, err := range records {
		if err != nil {
			return err
		}
		cost, err := c.takeRecord(&record)
		if err == nil {
			err = c.pace.WaitN(ctx, cost)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Collector) isNew(record *proto.LogRecord) bool {
	return record.Seq > 0 && (record.Boot > c.boot || record.Boot == c.boot && record.Seq > c.seq)
}

func (c *Collector) takeRecord(record *proto.LogRecord) (cost int, err error) {
	c.adopt(record)
	if !slices.Contains(agentLogs, record.Log) {
		record.Log = proto.LogAgent
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.isNew(record) {
		return recordCost, nil
	}
	if err := c.noteLoss(record); err != nil {
		return 0, err
	}
	c.notice(record)
	size, err := c.archive.append(c.source.ID, record)
	if err != nil {
		return 0, err
	}
	c.boot, c.seq = record.Boot, record.Seq
	if record.Event != "" {
		size += eventCost
	}
	return size + recordCost, nil
}

// adopt overwrites what a sandbox must not be believed about.
func (c *Collector) adopt(record *proto.LogRecord) {
	const longestBoot = 128
	record.Sandbox, record.RunID, record.Boot = c.source.Name, c.source.RunID, human.Cut(record.Boot, longestBoot)
	if now := time.Now(); record.Time.After(now) || record.Time.Unix() <= 0 {
		record.Time = now
	}
	if !slices.Contains(levels, record.Level) {
		record.Level = proto.LevelInfo
	}
}

// noteLoss records a jump in the agent's numbers. Nobody knows which log the lost
// records were for, so each gets the note.
func (c *Collector) noteLoss(next *proto.LogRecord) error {
	lost := next.Seq - 1
	if next.Boot == c.boot {
		lost -= c.seq
	}
	if lost == 0 {
		return nil
	}
	gap := gapRecord(next, &proto.LogGap{Records: lost}, "%d of the agent's records were lost before they could be collected", lost)
	for _, gap.Log = range agentLogs {
		if err := c.archive.Append(c.source.ID, gap); err != nil {
			return err
		}
	}
	c.boot, c.seq = next.Boot, next.Seq-1
	return nil
}
