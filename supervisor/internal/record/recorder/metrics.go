package recorder

import (
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var (
	states = []proto.State{
		proto.StatePending, proto.StateRunning, proto.StatePaused, proto.StateStopping, proto.StateStopped, proto.StateCrashed,
		proto.StateQuarantined, proto.StateFailed, proto.StateMissing, proto.StateUnknown, proto.StateDeleting,
	}
	outcomes = []proto.Outcome{
		proto.OutcomeExited, proto.OutcomeSignaled, proto.OutcomeOOMKilled, proto.OutcomeTimedOut,
		proto.OutcomeCanceled, proto.OutcomeNotStarted, proto.OutcomeLost,
	}
	limits = []proto.Limit{proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk}
)

// metrics are those that count. No label's value is an agent's to choose, so the series are bounded.
type metrics struct {
	registry                        *prometheus.Registry
	events, limitHits, recoveries   *prometheus.CounterVec
	commands                        *prometheus.CounterVec
	lostEvents                      prometheus.Counter
	commandSeconds, queueingSeconds prometheus.Histogram
	operationSeconds                *prometheus.HistogramVec
}

func newMetrics(r *Recorder) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), census{r})
	factory := promauto.With(registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	seconds := func(name, help string) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.002, 4, 11)}
	}
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "bulkhead_log_bytes", Help: "Disk space taken by the logs of all sandboxes."},
		func() float64 { return float64(r.archive.Size()) })
	factory.NewGaugeFunc(prometheus.GaugeOpts{Name: "bulkhead_recording_degraded", Help: "1 while logs, events or samples cannot be written."},
		func() float64 { return float64(min(len(r.Problems()), 1)) })
	m := &metrics{
		registry:   registry,
		events:     counter("bulkhead_events_total", "Events recorded.", "type"),
		limitHits:  counter("bulkhead_limit_hits_total", "Times that a sandbox ran out of a resource.", "resource"),
		recoveries: counter("bulkhead_recoveries_total", "Sandboxes brought back.", "via"),
		commands:   counter("bulkhead_commands_total", "Commands that ended or were lost.", "outcome"),
		lostEvents: factory.NewCounter(prometheus.CounterOpts{Name: "bulkhead_events_lost_total", Help: "Events dropped while the store could not be written."}),

		commandSeconds:   factory.NewHistogram(seconds("bulkhead_command_duration_seconds", "How long commands ran.")),
		queueingSeconds:  factory.NewHistogram(seconds("bulkhead_operation_queue_seconds", "How long operations waited for their turn.")),
		operationSeconds: factory.NewHistogramVec(seconds("bulkhead_operation_duration_seconds", "How long operations ran."), []string{"kind", "state"}),
	}
	// A series that starts at zero shows its first rise.
	for _, outcome := range outcomes {
		m.commands.WithLabelValues(string(outcome))
	}
	for _, limit := range limits {
		m.limitHits.WithLabelValues(string(limit))
	}
	for _, kind := range eventTypes {
		m.events.WithLabelValues(string(kind))
	}
	return m
}

// Metrics serves Prometheus' text format.
func (r *Recorder) Metrics(others ...prometheus.Gatherer) http.Handler {
	return promhttp.HandlerFor(append(prometheus.Gatherers{r.metrics.registry}, others...), promhttp.HandlerOpts{})
}

func (m *metrics) countCommand(result *proto.Result) {
	if slices.Contains(outcomes, result.Outcome) {
		m.commands.WithLabelValues(string(result.Outcome)).Inc()
		m.commandSeconds.Observe(max(result.Duration.Duration().Seconds(), 0))
	}
}

func (m *metrics) countEvent(event *proto.Event) {
	m.events.WithLabelValues(string(event.Type)).Inc()
	switch op := event.Operation; {
	case event.Type == proto.EventLimitHit && event.Pressure != nil && slices.Contains(limits, event.Pressure.Resource):
		m.limitHits.WithLabelValues(string(event.Pressure.Resource)).Inc()
	case event.Type == proto.EventRecovered:
		m.recoveries.WithLabelValues(string(event.RecoveredVia)).Inc()
	case op != nil && (event.Type == proto.EventOperationSucceeded || event.Type == proto.EventOperationFailed):
		m.queueingSeconds.Observe(op.QueueWait.Duration().Seconds())
		m.operationSeconds.WithLabelValues(string(op.Kind), string(op.State)).Observe(op.Duration.Duration().Seconds())
	}
}

// A census reports the sandboxes as they are when it is scraped.
type census struct{ *Recorder }

func perSandbox(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("bulkhead_sandbox_"+name, help, []string{"sandbox"}, nil)
}

var (
	stateDesc    = prometheus.NewDesc("bulkhead_sandboxes", "Sandboxes in each state.", []string{"state"}, nil)
	healthyDesc  = perSandbox("healthy", "1 if the sandbox is running and healthy.")
	restartsDesc = perSandbox("restarts_total", "Times that the sandbox was restarted.")
	sampleSeries = []struct {
		desc  *prometheus.Desc
		kind  prometheus.ValueType
		value func(*proto.Sample) float64
	}{
		{perSandbox("memory_bytes", "Memory in use, without the file cache."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.Memory) }},
		{perSandbox("memory_limit_bytes", "Memory limit, or 0."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.MemoryLimit) }},
		{perSandbox("pids", "Processes and threads."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.PIDs) }},
		{perSandbox("pid_limit", "Limit on processes and threads, or 0."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.PIDLimit) }},
		{perSandbox("disk_bytes", "Use of the file system with least room."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.Disk) }},
		{perSandbox("disk_limit_bytes", "Size of that file system."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return float64(s.DiskLimit) }},
		{perSandbox("cpu_cores", "Recent CPU use."), prometheus.GaugeValue, func(s *proto.Sample) float64 { return s.CPUPercent / 100 }},
		{perSandbox("oom_kills_total", "Processes killed for memory."), prometheus.CounterValue, func(s *proto.Sample) float64 { return float64(s.OOMKills) }},
		{perSandbox("refused_forks_total", "Forks refused at the limit."), prometheus.CounterValue, func(s *proto.Sample) float64 { return float64(s.RefusedForks) }},
	}
)

// Describe sends nothing, which tells the registry that the series come and go.
func (census) Describe(chan<- *prometheus.Desc) {}

func (c census) Collect(out chan<- prometheus.Metric) {
	counts := map[proto.State]float64{}
	for _, box := range c.sandboxes.List(proto.SandboxQuery{}) {
		counts[box.State]++
		healthy := 0.0
		if box.State == proto.StateRunning && box.Health == proto.Healthy {
			healthy = 1
		}
		out <- prometheus.MustNewConstMetric(healthyDesc, prometheus.GaugeValue, healthy, box.Name)
		out <- prometheus.MustNewConstMetric(restartsDesc, prometheus.CounterValue, float64(box.Restarts), box.Name)
	}
	for _, state := range states {
		out <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, counts[state], string(state))
	}
	for _, sample := range c.Top() {
		collectSample(out, &sample)
	}
}

func collectSample(out chan<- prometheus.Metric, sample *proto.Sample) {
	for _, series := range sampleSeries {
		out <- prometheus.MustNewConstMetric(series.desc, series.kind, series.value(sample), sample.Sandbox)
	}
}
