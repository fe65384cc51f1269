package compat

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// outputGrowth is what a byte of output may take on its way into a reply: escaped, quoted and copied.
	outputGrowth = 32
	// fileGrowth is what a byte of a file takes while it is read whole.
	fileGrowth = 2
	// smallReply needs no room. The number of connections bounds it.
	smallReply = 64 << 10
)

// A room bounds the memory of replies, which these protocols have built whole.
type room struct {
	size int64
	free *semaphore.Weighted
}

func newRoom(size int64) *room { return &room{size: size, free: semaphore.NewWeighted(size)} }

// maxOutput is the most of a command's output that fits in a reply.
func (r *room) maxOutput() int64 { return min(proto.DefaultMaxOutput, r.size/outputGrowth) }

// takeForFile is take for a reply that holds a file, and refuses one that does not fit.
func (r *room) takeForFile(c *api.Call, path string, size int64) error {
	if most := min(dialect.MaxReadFile, r.size/fileGrowth); size > most {
		return dialect.FileTooLarge(path, most)
	}
	return r.take(c, fileGrowth*size)
}

// take waits for size bytes, which are the call's until its reply is sent.
func (r *room) take(c *api.Call, size int64) error {
	if size = min(size, r.size); size <= smallReply {
		return nil
	}
	if r.free.Acquire(c.Context(), size) != nil {
		return context.Cause(c.Context())
	}
	c.AfterReply(func() { r.free.Release(size) })
	return nil
}
