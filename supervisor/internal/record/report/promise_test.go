package report

import (
	"fmt"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/internal/promise"
)

func TestPromisedColumns(t *testing.T) {
	var columns []string
	for i, name := range csvHeading {
		columns = append(columns, fmt.Sprintf("column %02d is %s", i+1, name))
	}
	promise.Keep(t, "report-csv.txt", columns)
}
