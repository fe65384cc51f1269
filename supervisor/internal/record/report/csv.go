package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxLabelColumns bounds the table's width. Rarer labels share its last column.
const maxLabelColumns = 32

var csvHeading = []string{
	"name", "id", "image", "state", "fault", "cause", "at", "incident", "summary", "command", "created_at", "deleted_at", "limits_hit",
	"peak_memory_bytes", "memory_limit_bytes", "peak_pids", "pid_limit", "peak_disk_bytes", "disk_limit_bytes", "peak_cpu_percent", "cpus",
}

// WriteCSV writes a heading and one line for each row. No cell is a formula to a spreadsheet.
func WriteCSV(w io.Writer, rows []proto.ReportRow) error {
	out := csv.NewWriter(w)
	write := func(cells []string) {
		for i := range cells {
			cells[i] = textCell(cells[i])
		}
		_ = out.Write(cells) // Error reports it below.
	}
	keys, more := labelColumns(rows)
	heading := slices.Clone(csvHeading)
	for _, key := range keys {
		heading = append(heading, "label."+key)
	}
	if more {
		heading = append(heading, "other_labels")
	}
	write(heading)
	for i := range rows {
		cells, others := cellsOf(&rows[i]), maps.Clone(rows[i].Labels)
		for _, key := range keys {
			cells = append(cells, others[key])
			delete(others, key)
		}
		if more {
			cells = append(cells, strings.Join(LabelPairs(others), " "))
		}
		write(cells)
	}
	out.Flush()
	return out.Error()
}

func cellsOf(row *proto.ReportRow) []string {
	hit := make([]string, len(row.LimitsHit))
	for i, limit := range row.LimitsHit {
		hit[i] = string(limit)
	}
	return []string{
		row.Name, row.ID, row.Image, string(row.State), string(row.Fault), string(row.Cause), timeCell(row.At), numberCell(row.Incident),
		row.Summary, row.Command, timeCell(row.CreatedAt), timeCell(row.DeletedAt), strings.Join(hit, " "),
		numberCell(row.Peak.Memory), numberCell(row.Limits.Memory), numberCell(row.Peak.PIDs), numberCell(row.Limits.PIDs),
		numberCell(row.Peak.Disk), numberCell(row.Limits.Disk), numberCell(row.Peak.CPUPercent), numberCell(row.Limits.CPUs),
	}
}

// labelColumns returns the commonest label keys in order of name, and whether there are more.
func labelColumns(rows []proto.ReportRow) (keys []string, more bool) {
	counts := map[string]int{}
	for i := range rows {
		for key := range rows[i].Labels {
			counts[key]++
		}
	}
	keys = slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	keys = keys[:min(len(keys), maxLabelColumns)]
	slices.Sort(keys)
	return keys, len(counts) > len(keys)
}

// LabelPairs returns each label as KEY=VALUE, in order of key.
func LabelPairs(labels map[string]string) []string {
	pairs := slices.Sorted(maps.Keys(labels))
	for i, key := range pairs {
		pairs[i] = key + "=" + labels[key]
	}
	return pairs
}

// textCell puts an apostrophe before each formula, and spells out control characters, which include tabs and line ends.
// Where a comma is the decimal mark, a spreadsheet splits lines at semicolons, so a cell can begin after one of those too.
func textCell(text string) string {
	parts := strings.Split(human.Escape(text), ";")
	for i, part := range parts {
		first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(part, func(r rune) bool { return r == '"' || unicode.In(r, unicode.Z, unicode.Cf) }))
		if strings.ContainsRune("=+-@＝＋－＠", first) {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// numberCell is empty for zero, which stands for no limit or no measure.
func numberCell[N int | int64 | float64](n N) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(n), 'f', -1, 64)
}
