package network

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// batchDelay is the most of the network log that a crash of the supervisor can lose.
const batchDelay = time.Second

// traffic adds up what sandboxes do on the network, and stores it in batches.
type traffic struct {
	db              *store.Store
	attempts, bytes *prometheus.CounterVec
	due             chan struct{}
	// flushing is held while a batch is stored, so that a reader that has flushed sees all that came before.
	flushing chan struct{}

	mu      sync.Mutex
	pending map[string]map[entryKey]proto.NetworkEntry
}

type entryKey struct {
	destination string
	verdict     proto.NetworkVerdict
}

func newTraffic(db *store.Store) *traffic {
	t := &traffic{
		db: db, due: make(chan struct{}, 1), flushing: make(chan struct{}, 1), pending: map[string]map[entryKey]proto.NetworkEntry{},
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bulkhead_network_attempts_total", Help: "Connections and failed lookups of sandboxes with network rules.",
		}, []string{"verdict"}),
		bytes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bulkhead_network_bytes_total", Help: "Bytes that sandboxes with network rules have sent and received.",
		}, []string{"direction"}),
	}
	t.count(proto.NetworkEntry{Verdict: proto.NetworkDenied}) // so that an alert has a series to start from
	return t
}

func (t *traffic) count(e proto.NetworkEntry) {
	t.attempts.WithLabelValues(string(e.Verdict)).Add(float64(e.Count))
	t.bytes.WithLabelValues("sent").Add(float64(e.Sent))
	t.bytes.WithLabelValues("received").Add(float64(e.Received))
}

// add takes an entry's figures as an increase.
func (t *traffic) add(sandboxID string, e proto.NetworkEntry) {
	t.count(e)
	t.mu.Lock()
	defer t.mu.Unlock()
	entries := t.pending[sandboxID]
	if entries == nil {
		entries = map[entryKey]proto.NetworkEntry{}
		t.pending[sandboxID] = entries
	}
	before, known := entries[entryKey{e.Destination, e.Verdict}]
	if !known && len(entries) >= store.MaxNetworkEntries {
		e.Destination, e.Reason, e.Rule = proto.OtherDestinations, "", ""
		before, known = entries[entryKey{e.Destination, e.Verdict}]
	}
	e.Count, e.Sent, e.Received, e.Duration = e.Count+before.Count, e.Sent+before.Sent, e.Received+before.Received, e.Duration+before.Duration
	if e.First, e.Last = before.First, time.Now(); !known {
		e.First = e.Last
	}
	entries[entryKey{e.Destination, e.Verdict}] = e
	select {
	case t.due <- struct{}{}:
	default:
	}
}

// awaitBatch reports whether one became due before ctx ended.
func (t *traffic) awaitBatch(ctx context.Context) bool {
	select {
	case <-t.due:
		return wait.Sleep(ctx, batchDelay)
	case <-ctx.Done():
		return false
	}
}

func (t *traffic) flush(ctx context.Context) error {
	t.flushing <- struct{}{}
	defer func() { <-t.flushing }()
	t.mu.Lock()
	batch := map[string][]proto.NetworkEntry{}
	for id, entries := range t.pending {
		batch[id] = slices.SortedFunc(maps.Values(entries), func(a, b proto.NetworkEntry) int { return a.First.Compare(b.First) })
	}
	clear(t.pending)
	t.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	return t.db.AddNetworkEntries(context.WithoutCancel(ctx), batch)
}
