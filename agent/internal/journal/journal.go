// Package journal writes the agent's three logs as JSON lines, and lets readers
// follow them by sequence number. Adding a record never blocks and never fails.
package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// DefaultBudget is the disk space that the three logs may take together.
	DefaultBudget = 24 << 20
	// LeastBudget leaves room for the longest record in each file.
	LeastBudget = 768 << 10

	// batchDelay gathers records, so that a busy agent makes few writes and wakes its followers seldom.
	batchDelay = 25 * time.Millisecond
	// maxQueued bounds the bytes that wait to be written. An eighth as many are kept for followers.
	maxQueued = 4 << 20
	// closeTimeout is how long a hung disk may hold up the agent's exit.
	closeTimeout = 2 * time.Second
)

// Config says where a journal goes and whose it is.
type Config struct {
	// Dir is made when it is needed. Empty keeps the journal in memory only.
	Dir    string
	Budget int64
	// MaxQueued, if set, lowers the bound on the bytes that wait to be written.
	MaxQueued int
	// Sandbox and RunID go into every record.
	Sandbox, RunID string
}

// A Journal numbers records and writes them in the background.
type Journal struct {
	config  Config
	boot    string
	files   *files
	dropped atomic.Int64
	// wake says that the queue is not empty, and flushNow that it should not wait.
	wake, flushNow chan struct{}
	stopped        chan struct{}

	mu sync.Mutex
	// seq is the last number given out, and accepted the last of a record that was not dropped.
	seq, accepted int64
	queue         []*proto.LogRecord
	queued        int
	// recent holds the latest batches. All before the first have been given to the disk.
	recent     []batch
	recentSize int
	// published is closed, and replaced, when recent grows or the journal ends.
	published chan struct{}
	// stuckAt is a value of published that a wait for the disk has timed out on.
	stuckAt       chan struct{}
	closing, done bool
}

// A batch is the lines of records first to last. It never changes.
type batch struct {
	first, last int64
	lines       []byte
}

// Open starts a journal. A directory that cannot be written only raises Dropped.
func Open(config Config) *Journal {
	config.MaxQueued = min(cmp.Or(config.MaxQueued, maxQueued), maxQueued)
	j := &Journal{
		config: config, files: newFiles(config.Dir, config.Budget),
		wake: make(chan struct{}, 1), flushNow: make(chan struct{}, 1),
		stopped: make(chan struct{}), published: make(chan struct{}),
	}
	j.boot = j.files.nextBoot(time.Now())
	background.Go(j.run)
	return j
}

// Boot names this run of the agent.
func (j *Journal) Boot() string { return j.boot }

// Dropped counts the records that did not reach the disk.
func (j *Journal) Dropped() int64 { return j.dropped.Load() }

// Add stamps a record and queues it. The record is the journal's from then on.
func (j *Journal) Add(record *proto.LogRecord) {
	record.Boot, record.Sandbox, record.RunID = j.boot, j.config.Sandbox, j.config.RunID
	if record.Level == "" {
		record.Level = proto.LevelInfo
	}
	size := weight(record)
	j.mu.Lock()
	defer j.mu.Unlock()
	// A dropped record takes a number too, so that a reader sees the loss.
	j.seq++
	if j.closing || j.queued+size > j.config.MaxQueued {
		j.dropped.Add(1)
		return
	}
	record.Seq, record.Time = j.seq, time.Now().UTC()
	j.queue = append(j.queue, record)
	j.queued += size
	j.accepted = j.seq
	if len(j.queue) == 1 {
		signal(j.wake)
	}
	if record.Event != "" || record.Level == proto.LevelError || j.queued > j.config.MaxQueued/16 {
		signal(j.flushNow)
	}
}

// Printf adds a line about the agent itself.
func (j *Journal) Printf(level proto.Level, format string, args ...any) {
	j.Add(&proto.LogRecord{Log: proto.LogAgent, Level: level, Message: fmt.Sprintf(format, args...)})
}

// weight is about the memory that a record holds.
func weight(r *proto.LogRecord) int {
	size := 400 + len(r.Message) + len(r.Command) + len(r.Path)
	if result := r.Result; result != nil {
		size += 300 + len(result.Stdout) + len(result.Stderr) + len(result.StdoutTail) + len(result.StderrTail)
	}
	return size
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Close writes what is queued. Followers get it, and then their reads end.
func (j *Journal) Close() {
	j.mu.Lock()
	j.closing = true
	j.mu.Unlock()
	signal(j.wake)
	signal(j.flushNow)
	select {
	case <-j.stopped:
	case <-time.After(closeTimeout):
	}
}

func (j *Journal) run() {
	defer close(j.stopped)
	defer j.files.close()
	for last := false; !last; {
		<-j.wake
		select {
		case <-j.flushNow:
		case <-time.After(batchDelay):
		}
		j.mu.Lock()
		records := j.queue
		j.queue, j.queued, last = nil, 0, j.closing
		j.mu.Unlock()
		background.Run(func() { j.write(records, last) })
	}
}

// batchBuffers spares a busy agent the garbage of growing a buffer for each batch. An idle one holds none.
var batchBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (j *Journal) write(records []*proto.LogRecord, last bool) {
	all := batchBuffers.Get().(*bytes.Buffer) //nolint:errcheck // the pool holds nothing else
	defer batchBuffers.Put(all)
	all.Reset()
	encoder := json.NewEncoder(all)
	encoder.SetEscapeHTML(false)
	ends := make([]int, len(records))
	for i, record := range records {
		if encoder.Encode(record) != nil {
			j.dropped.Add(1)
		}
		ends[i] = all.Len()
	}
	lines := bytes.Clone(all.Bytes())
	j.publish(records, lines, last)
	for _, name := range logNames {
		all.Reset()
		start := 0
		for i, record := range records {
			if record.Log == name {
				all.Write(lines[start:ends[i]])
			}
			start = ends[i]
		}
		j.dropped.Add(j.files.append(name, all.Bytes()))
	}
}

func (j *Journal) publish(records []*proto.LogRecord, lines []byte, last bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(records) > 0 {
		for len(j.recent) > 0 && j.recentSize+len(lines) > j.config.MaxQueued/8 {
			j.recentSize -= len(j.recent[0].lines)
			j.recent[0] = batch{}
			j.recent = j.recent[1:]
		}
		j.recent = append(j.recent, batch{first: records[0].Seq, last: records[len(records)-1].Seq, lines: lines})
		j.recentSize += len(lines)
	}
	j.done = last
	close(j.published)
	j.published = make(chan struct{})
}

// Sandbox is the name of the sandbox, if the agent was told it.
func (j *Journal) Sandbox() string { return j.config.Sandbox }
