package e2b

import (
	"cmp"
	"math"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
)

// A state is one of the two that E2B has.
type state string

const (
	running state = "running"
	paused  state = "paused"
)

func stateOf(b sandboxes.Sandbox) state {
	if b.Paused() {
		return paused
	}
	return running
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

type description struct {
	identity
	State     state             `json:"state"`
	StartedAt time.Time         `json:"startedAt"`
	EndAt     time.Time         `json:"endAt"`
	CPUCount  int               `json:"cpuCount"`
	MemoryMB  int64             `json:"memoryMB"`
	DiskMB    int64             `json:"diskSizeMB"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Internet  bool              `json:"allowInternetAccess"`
	Network   networkSettings   `json:"network"`
	Lifecycle lifecycle         `json:"lifecycle"`
}

// cpuCount is the supervisor's own for a sandbox that has no limit.
func cpuCount(b sandboxes.Sandbox) int {
	return cmp.Or(int(math.Ceil(b.Status.Resources.CPUs)), runtime.NumCPU())
}

func describe(id identity, b sandboxes.Sandbox) description {
	limits := b.Status.Resources.Limits
	d := description{
		identity: id, State: stateOf(b), StartedAt: b.Status.CreatedAt.UTC(), EndAt: cmp.Or(b.Status.ExpiresAt, b.Status.ChangedAt).UTC(),
		CPUCount: cpuCount(b), MemoryMB: limits.Memory >> 20, DiskMB: limits.Disk >> 20, Metadata: b.Metadata, Internet: !b.Network.Offline,
		Network: networkSettings{
			egress:             egress{AllowOut: b.Network.Allow, DenyOut: b.Network.Deny},
			AllowPublicTraffic: b.Public, MaskRequestHost: b.MaskHost, HTTPSPorts: b.TLSPorts,
		},
		Lifecycle: lifecycle{OnTimeout: "pause", AutoResume: b.AutoResume},
	}
	if b.AtTimeout == proto.OpDelete {
		d.Lifecycle.OnTimeout = "kill"
	}
	return d
}

func (s *Server) info(x *exchange) error {
	b, err := s.Sandboxes.Get(x.id())
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, describe(s.identifyWithTokens(x, b), b))
}

type metric struct {
	Time     time.Time `json:"timestamp"`
	Unix     int64     `json:"timestampUnix"`
	CPUCount int       `json:"cpuCount"`
	// CPUUsed is a percentage of all of them.
	CPUUsed     float64 `json:"cpuUsedPct"`
	MemoryUsed  int64   `json:"memUsed"`
	MemoryTotal int64   `json:"memTotal"`
	// MemoryCache is not sampled, and the SDKs require it.
	MemoryCache int64 `json:"memCache"`
	DiskUsed    int64 `json:"diskUsed"`
	DiskTotal   int64 `json:"diskTotal"`
}

func (s *Server) metrics(x *exchange) error {
	// The last time that fits in nanoseconds stands for no end.
	const never = math.MaxInt64/int64(time.Second) - 1
	start, startErr := x.number("start", 0)
	end, endErr := x.number("end", never)
	b, err := s.Sandboxes.Get(x.id())
	if err = cmp.Or(startErr, endErr, err); err != nil {
		return err
	}
	samples, err := s.Recorder.Samples(x.ctx, b.ID, proto.TimelineQuery{Since: time.Unix(min(start, never), 0), Until: time.Unix(min(end, never)+1, 0)})
	if err != nil {
		return err
	}
	// Without a disk limit, a sandbox has the file system that holds its root, and only its latest figures are known.
	var root proto.DiskUse
	if use := b.Status.Resources.Use; use != nil {
		if i := slices.IndexFunc(use.Disks, func(d proto.DiskUse) bool { return d.Path == "/" }); i >= 0 {
			root = use.Disks[i]
		}
	}
	reply, cpus := make([]metric, len(samples)), cpuCount(b)
	for i, sample := range samples {
		if sample.DiskLimit == 0 {
			sample.Disk, sample.DiskLimit = root.Used, root.Limit
		}
		reply[i] = metric{
			Time: sample.Time, Unix: sample.Time.Unix(), CPUCount: cpus, CPUUsed: sample.CPUPercent / float64(cpus),
			MemoryUsed: sample.Memory, MemoryTotal: sample.MemoryLimit, DiskUsed: sample.Disk, DiskTotal: sample.DiskLimit,
		}
	}
	return x.reply(http.StatusOK, reply)
}
