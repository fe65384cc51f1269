package render

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestProcessTreeShowsEveryProcessOnce(t *testing.T) {
	var got [][2]int
	walkTree([]proto.Process{{PID: 9, PPID: 1}, {PID: 1}, {PID: 3, PPID: 9}, {PID: 20, PPID: 77}, {PID: 5, PPID: 6}, {PID: 6, PPID: 5}},
		func(p proto.Process, depth int) { got = append(got, [2]int{p.PID, depth}) })
	if diff := cmp.Diff([][2]int{{1, 0}, {9, 1}, {3, 2}, {20, 0}, {5, 0}, {6, 1}}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
