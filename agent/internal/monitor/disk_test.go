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
