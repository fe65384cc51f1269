package compat

import (
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// outputGrowth is what a byte of output may take on its way into a reply: escaped, quoted and copied.
	outputGrowth = 16
	// fileGrowth is what a byte of a file takes while it is read whole.
	fileGrowth = 2
	// smallReply is not counted. The number of connections bounds it.
	smallReply = 32 << 10
	// fileWait is long, because these protocols' clients do not try again after busy.
	fileWait = 2 * time.Minute
)

// replyMemory bounds the memory of replies, which these protocols have built whole.
type replyMemory struct{ *memory.Share }

// maxOutput is the most of a command's output that goes into a reply. That takes half of
// the share, so it fits in the total beside the output of the commands that wait for it.
func (r replyMemory) maxOutput() int64 {
	return min(proto.DefaultMaxOutput, r.Limit()/2/outputGrowth)
}

// takeForOutput waits for as long as the caller does, since its command has run.
// The memory is the call's until its reply is sent.
func (r replyMemory) takeForOutput(c *api.Call, output int) error {
	size := outputGrowth * min(int64(output), r.maxOutput())
	if size <= smallReply {
		return nil
	}
	if err := r.Await(c.Context(), size, memory.Forever); err != nil {
		return err
	}
	c.AfterReply(func() { r.Return(size) })
	return nil
}

// takeForFile does the same for a reply that holds a file, and refuses one that does not fit.
func (r replyMemory) takeForFile(c *api.Call, path string, fileSize int64) error {
	if most := min(dialect.MaxReadFile, r.Limit()/fileGrowth); fileSize > most {
		return dialect.FileTooLarge(path, most)
	}
	size := fileGrowth * fileSize
	if size <= smallReply {
		return nil
	}
	if r.Await(c.Context(), size, fileWait) != nil {
		return proto.CodeBusy.Errorf("cannot read %s: other calls hold the memory that its reply needs", path).WithHint("try again")
	}
	c.AfterReply(func() { r.Return(size) })
	return nil
}
