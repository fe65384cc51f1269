package logs

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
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
func (c *Collector) Salvage(logDir io.Reader) error {
	at := c.Position()
	found, unread := linesAfter(&position{boot: at.Boot, seq: at.After}, logDir)
	slices.SortFunc(found, func(a, b salvaged) int { return cmp.Or(cmp.Compare(a.boot, b.boot), cmp.Compare(a.seq, b.seq)) })
	for _, s := range found {
		if _, err := c.take(s.line); err != nil {
			return err
		}
	}
	return unread
}

// linesAfter returns what it could read, even with an error.
func linesAfter(stored *position, logDir io.Reader) (found []salvaged, err error) {
	files := tar.NewReader(io.LimitReader(logDir, maxSalvage))
	lines := bufio.NewReaderSize(nil, maxLine)
	for read := 0; read < maxSalvage; { // The bytes are counted because a sparse file is larger than its archive.
		if _, err := files.Next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return found, fmt.Errorf("cannot read all of the agent's log directory: %w", err)
		}
		for lines.Reset(files); read < maxSalvage; {
			line, err := lines.ReadSlice('\n')
			if read += len(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
				break
			}
			boot := firstValue(line, `"boot":`)
			seq, _ := strconv.ParseInt(firstValue(line, `"seq":`), 10, 64) // After an error it is zero, which no record has.
			if stored.precedes(&proto.LogRecord{Boot: boot, Seq: seq}) {
				found = append(found, salvaged{boot, seq, bytes.Clone(line)})
			}
		}
	}
	return found, nil
}

func firstValue(line []byte, key string) string {
	for value := range fieldValues(line, []byte(key)) {
		return string(value)
	}
	return ""
}
