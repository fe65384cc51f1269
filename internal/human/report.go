package human

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Percent writes a part's share of a whole, such as "2.5%". Only nothing is 0%, and only all is 100%.
func Percent(part, whole int) string {
	share := 100 * float64(part) / float64(max(whole, 1))
	switch {
	case part > 0 && share < 0.1:
		return "<0.1%"
	case part < whole && share > 99.9:
		return ">99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", share), ".0") + "%"
}

// Amount writes a quantity of a resource.
func Amount(resource proto.Limit, n int64) string {
	if resource == proto.LimitPIDs {
		return strconv.FormatInt(n, 10)
	}
	return Size(n)
}

// Causes writes counts in a line, such as "3 oom, 1 timed_out".
func Causes(counts []proto.CauseCount) string {
	parts := make([]string, len(counts))
	for i, count := range counts {
		parts[i] = fmt.Sprintf("%d %s", count.Sandboxes, count.Cause)
	}
	return strings.Join(parts, ", ")
}
