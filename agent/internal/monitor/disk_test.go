package monitor

import (
	"slices"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestDistinctTellsQuotasApartButNotPathsOfOneDisk(t *testing.T) {
	root := proto.DiskUse{Path: "/", Used: 1 << 20, Limit: 32 << 20}
	logs := proto.DiskUse{Path: "/var/log", Used: 1<<20 + 4096, Limit: 32 << 20}
	workspace := proto.DiskUse{Path: "/workspace", Used: 32 << 20, Limit: 32 << 20}
	if got := distinct([]proto.DiskUse{root, logs, workspace}); !slices.Equal(got, []proto.DiskUse{root, workspace}) {
		t.Errorf("got %+v", got)
	}
}

func TestAFullDiskIsTheHostsOnlyIfSharedAndFilledByOthers(t *testing.T) {
	engine := proto.DiskUse{Path: "/", Used: 100 << 30, Limit: 100 << 30}
	quota := proto.DiskUse{Path: "/workspace", Used: 1 << 30, Limit: 1 << 30}
	for name, c := range map[string]struct {
		full    proto.DiskUse
		written int64
		host    bool
	}{
		"filled by others":      {engine, 1 << 20, true},
		"filled by the sandbox": {engine, 40 << 30, false},
		"a quota":               {quota, 0, false},
	} {
		if hit := diskHit(c.full, []proto.DiskUse{engine}, c.written); hit.Host != c.host || hit.Path != c.full.Path {
			t.Errorf("%s: got %+v", name, hit)
		}
	}
}
