package docker

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/moby/moby/api/pkg/stdcopy"
	"github.com/moby/moby/api/types/container"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// Isolation implements [driver.Redirector].
func (d *Driver) Isolation() (proto.Isolation, string) { return proto.IsolationLoopback, "" }

// Redirect implements [driver.Redirector]. It returns when the helper has ended, and does not wait for its removal.
func (d *Driver) Redirect(ctx context.Context, ref driver.Ref) error {
	raw, err := d.inspect(ctx, ref.ID)
	if err != nil {
		return err
	}
	if underGVisor(raw.Config) {
		return errors.New("gVisor has a network stack of its own, which a helper cannot change")
	}
	ctx, cut := context.WithCancelCause(ctx)
	defer cut(nil)
	h := d.newHelper(ref, cut)
	defer d.helpers.drop(h)
	streams, err := d.startHelper(context.WithoutCancel(ctx), h, raw.Image, []string{driver.RedirectVerb}, container.HostConfig{
		NetworkMode: container.NetworkMode(containerNetwork + ref.ID), CapAdd: []string{"NET_ADMIN"}, ReadonlyRootfs: true,
	})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, streams.Close)
	var stderr firstBytes
	if _, err := stdcopy.StdCopy(io.Discard, &stderr, streams.Reader); err != nil || len(stderr) == 0 {
		return err
	}
	return errors.New(strings.TrimSpace(string(stderr)))
}
