package docker

import (
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

func TestKernelLogSaysWhoseMemoryRanOut(t *testing.T) {
	const head, tail = "6,901,5000000,-;oom-kill:constraint=X,nodemask=(null),cpuset=abc123,mems_allowed=0,", ",pid=7,uid=0\n"
	booted := time.Unix(1000, 0)
	for fields, want := range map[string]driver.OOMSource{
		"oom_memcg=/docker/abc123,task_memcg=/docker/abc123,task=bulkhead-agent":      driver.OOMOfSandbox,
		"oom_memcg=/docker,task_memcg=/docker/abc123,task=bulkhead-agent":             driver.OOMOfHost,
		"global_oom,task_memcg=/system.slice/docker-abc123.scope,task=bulkhead-agent": driver.OOMOfHost,
		"oom_memcg=/docker/abc123,task_memcg=/docker/abc123,task=python3":             driver.OOMOfUnknown,
		"oom_memcg=/docker/def456,task_memcg=/docker/def456,task=bulkhead-agent":      driver.OOMOfUnknown,
	} {
		kill, found := parseOOMKill(head+fields+tail, "abc123", booted)
		if found != (want != driver.OOMOfUnknown) || found && (kill.source != want || !kill.at.Equal(time.Unix(1005, 0))) {
			t.Errorf("%s: got %+v, %v", fields, kill, found)
		}
	}
}
