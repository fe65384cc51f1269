package kube

import (
	"context"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

var _ driver.Copier = (*Driver)(nil)

// Copy implements [driver.Copier]. A pod gets its image's files anew, so the agent counts changes from its own start.
func (d *Driver) Copy(ctx context.Context, ref driver.Ref, job treecopy.Job, archive io.Reader) (io.ReadCloser, error) {
	to := reading
	if job.Action == treecopy.Restore {
		to = writing
	}
	v, err := d.openFiles(ctx, ref, job.Dir, to)
	if err != nil {
		return nil, err
	}
	conn, err := v.dial(ctx)
	var output io.ReadCloser
	if err == nil {
		output, err = driver.CopyByAgent(ctx, conn, v.token, job, archive)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return accessReader{output, v}, nil
}
