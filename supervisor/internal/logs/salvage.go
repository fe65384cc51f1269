package logs

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// maxSalvage is how much of a log directory is read. An agent keeps less.
const maxSalvage = 32 << 20

type salvaged struct {
	boot string
	seq  int64
	line []byte
}

// Salvage stores the records that an agent wrote and can no longer send, from a tar stream
// of its log directory. Nothing is unpacked, so the names in it do not matter.
func (c *Collector) Salvage(ctx context.Context, logDir io.Reader) error {
	at := c.Position()
	stored := position{boot: at.Boot, seq: at.After}
	var found []salvaged
	files := tar.NewReader(io.LimitReader(logDir, maxSalvage))
	lines := bufio.NewReaderSize(nil, maxLine)
	var err error
	for read := 0; err == nil && read < maxSalvage; { // a sparse file is larger than its archive
		if _, err = files.Next(); err != nil {
			break
		}
		for lines.Reset(files); read < maxSalvage; {
			line, readErr := lines.ReadSlice('\n')
			if read += len(line); readErr != nil && !errors.Is(readErr, bufio.ErrBufferFull) {
				break
			}
			boot := firstValue(line, `"boot":`)
			seq, _ := strconv.ParseInt(firstValue(line, `"seq":`), 10, 64) // zero is no record's
			if stored.precedes(&proto.LogRecord{Boot: boot, Seq: seq}) {
				found = append(found, salvaged{boot, seq, bytes.Clone(line)})
			}
		}
	}
	slices.SortFunc(found, func(a, b salvaged) int { return cmp.Or(cmp.Compare(a.boot, b.boot), cmp.Compare(a.seq, b.seq)) })
	taken := c.Take(ctx, func(yield func(proto.LogRecord, error) bool) {
		for _, s := range found {
			if record, err := (Hit{Line: s.line}).Record(); err == nil && !yield(record, nil) {
				return
			}
		}
	}, nil)
	if err != nil && !errors.Is(err, io.EOF) {
		return errors.Join(taken, fmt.Errorf("cannot read all of the agent's log directory: %w", err))
	}
	return taken
}

func firstValue(line []byte, key string) string {
	for value := range fieldValues(line, []byte(key)) {
		return string(value)
	}
	return ""
}
