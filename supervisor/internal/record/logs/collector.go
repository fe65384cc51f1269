package logs

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A Source is the sandbox that records belong to, whatever they themselves claim.
type Source struct {
	ID, Name, RunID string
}

// A position is that of the agent's last record that was stored. All collectors of a sandbox share one.
type position struct {
	mu   sync.Mutex
	boot string
	seq  int64
}

func (p *position) precedes(record *proto.LogRecord) bool {
	return record.Seq > 0 && (record.Boot > p.boot || record.Boot == p.boot && record.Seq > p.seq)
}

// A Collector takes in an agent's records, each exactly once. It saves no position but
// the logs themselves, so no crash can put the two out of step.
type Collector struct {
	archive *Archive
	source  Source
	at      *position
	// inspect sees each record before it is stored, and so at least once. It may change its text.
	inspect func(*proto.LogRecord)
}

// NewCollector goes on from where a sandbox's logs end. boot is that of the agent that runs
// now, or empty if none does.
func (a *Archive) NewCollector(ctx context.Context, source Source, boot string, inspect func(*proto.LogRecord)) (*Collector, error) {
	c := &Collector{archive: a, source: source, at: &a.logsOf(source.ID).collected, inspect: inspect}
	c.at.mu.Lock()
	defer c.at.mu.Unlock()
	// No stored boot sorts after the running one, unless the clock went back.
	ahead := func(stored string) bool { return boot != "" && stored > boot }
	if ahead(c.at.boot) {
		c.at.boot, c.at.seq = boot, 0
	}
	for _, log := range agentLogs {
		err := a.newestFirst(ctx, source.ID, log, func(record *proto.LogRecord) bool {
			switch {
			case ahead(record.Boot) && c.at.boot < boot:
				c.at.boot, c.at.seq = boot, 0
			case !ahead(record.Boot) && c.at.precedes(record):
				c.at.boot, c.at.seq = record.Boot, record.Seq
			}
			return record.Seq == 0
		})
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

// newestFirst visits a log's records while visit returns true.
func (a *Archive) newestFirst(ctx context.Context, id string, log proto.LogName, visit func(*proto.LogRecord) bool) error {
	s := &search{archive: a}
	return s.backwards(ctx, id, log, math.MaxInt64, func(line []byte, _ int64) bool {
		record, err := Hit{Line: line}.Record()
		return err != nil || visit(&record)
	})
}

// Position is what to ask the agent for.
func (c *Collector) Position() proto.JournalQuery {
	c.at.mu.Lock()
	defer c.at.mu.Unlock()
	return proto.JournalQuery{Boot: c.at.boot, After: c.at.seq}
}

// Take stores the records of a journal, one to a line, until it ends or one cannot be written,
// no faster than pace if there is one. Several may be taken at once, such as a drain beside one that follows.
func (c *Collector) Take(ctx context.Context, journal io.Reader, pace *Pace) error {
	lines := bufio.NewScanner(journal)
	lines.Buffer(nil, chunkSize)
	for lines.Scan() {
		cost, err := c.take(lines.Bytes())
		if err == nil && pace != nil {
			// A line that is dropped was read all the same.
			err = pace.wait(ctx, recordCost+max(cost, len(lines.Bytes())))
		}
		if err != nil {
			return err
		}
	}
	return lines.Err()
}

// take passes over a line that is no record. If it stood for one, the next number shows the loss.
func (c *Collector) take(line []byte) (cost int, err error) {
	record := new(proto.LogRecord)
	if json.Unmarshal(line, record) != nil {
		return 0, nil
	}
	c.source.overwriteClaims(record)
	c.at.mu.Lock()
	defer c.at.mu.Unlock()
	if !c.at.precedes(record) {
		return 0, nil
	}
	if cost, err = c.noteLoss(record); err != nil {
		return 0, err
	}
	c.inspect(record)
	size, err := c.archive.append(c.source.ID, record)
	if err != nil {
		return 0, err
	}
	c.at.boot, c.at.seq = record.Boot, record.Seq
	if record.Event != "" {
		cost += eventCost
	}
	return cost + size, nil
}

// overwriteClaims overwrites the fields that a sandbox could use to mislead.
func (s Source) overwriteClaims(record *proto.LogRecord) {
	const longestBoot = 128
	record.Sandbox, record.RunID, record.Boot = s.Name, s.RunID, human.Cut(record.Boot, longestBoot)
	if now := time.Now(); record.Time.After(now) || record.Time.Unix() <= 0 {
		record.Time = now
	}
	if !slices.Contains(levels, record.Level) {
		record.Level = proto.LevelInfo
	}
	if !slices.Contains(agentLogs, record.Log) {
		record.Log = proto.LogAgent
	}
}

// noteLoss records a jump in the agent's numbers. Nobody knows which log the lost
// records were for, so each gets the note.
func (c *Collector) noteLoss(next *proto.LogRecord) (cost int, err error) {
	lost := next.Seq - 1
	if next.Boot == c.at.boot {
		lost -= c.at.seq
	}
	if lost == 0 {
		return 0, nil
	}
	gap := gapRecord(next, &proto.LogGap{Records: lost}, "%d of the agent's records were lost before they could be collected", lost)
	for _, gap.Log = range agentLogs {
		size, err := c.archive.append(c.source.ID, gap)
		if err != nil {
			return 0, err
		}
		cost += size
	}
	c.at.boot, c.at.seq = next.Boot, next.Seq-1
	return cost, nil
}

// TakeConsole stores what a container has printed since its console log ends. read gets that time.
func (a *Archive) TakeConsole(ctx context.Context, source Source, read func(after time.Time) ([]proto.LogRecord, error)) error {
	s := a.logsOf(source.ID)
	s.console.Lock()
	defer s.console.Unlock()
	var last time.Time
	err := a.newestFirst(ctx, source.ID, proto.LogConsole, func(record *proto.LogRecord) bool {
		last = record.Time
		return false
	})
	if err != nil {
		return err
	}
	records, err := read(last)
	if err != nil {
		return err
	}
	for _, record := range records {
		record.Log, record.Sandbox, record.RunID = proto.LogConsole, source.Name, source.RunID
		if err := a.Append(source.ID, &record); err != nil {
			return err
		}
	}
	return nil
}
