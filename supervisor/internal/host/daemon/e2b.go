package daemon

import (
	"context"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/api"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/e2b"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

// openE2B adds the parts that only E2B's API has to those in o, which it shares with the native one.
func openE2B(ctx context.Context, c *config.Config, db *store.Store, manager *sandbox.Manager, o e2b.Options) (_ *e2b.Server, err error) {
	internet := netpolicy.Internet(c.Sandbox.Defaults)
	if o.Templates, err = templates.Open(ctx, templates.Options{Sandboxes: manager, Store: db, BaseImage: c.E2B.BaseImage, Log: o.Log}); err != nil {
		return nil, err
	}
	if o.Builder, err = templates.OpenBuilder(ctx, o.Templates, o.Calls, internet); err != nil {
		return nil, err
	}
	if o.Sandboxes, err = sandboxes.Open(ctx, sandboxes.Options{Manager: manager, Store: db, Templates: o.Templates, Internet: internet}); err != nil {
		return nil, err
	}
	o.Domain, o.Peer = c.E2B.Domain, api.PeerName
	return e2b.New(o), nil
}
