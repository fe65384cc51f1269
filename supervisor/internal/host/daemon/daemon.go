// Package daemon puts a supervisor together from its parts, and runs it.
package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/api"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/e2b"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/rockapi"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/doctor"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/service"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/evidence"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/network"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/pool"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/sessions"
)

// firstLookTimeout is how long callers are kept waiting for the engine's first answer. After
// that they are served without it, and see their sandboxes as unknown.
const firstLookTimeout = 5 * time.Second

// A Driver is a [driver.Driver] with the methods that only this package uses.
type Driver interface {
	driver.Driver
	Check(ctx context.Context) []proto.Check
	Close() error
}

// A Host is what a supervisor takes from the machine that it runs on.
type Host struct {
	Log *slog.Logger
	// OpenDriver is called once the state directory is locked.
	OpenDriver func() (Driver, error)
	// OpenTrial is called each time that doctor tries a sandbox.
	OpenTrial func() (doctor.TrialEngine, error)
	// Listen is called once all else is ready.
	Listen func(context.Context) ([]net.Listener, error)
}

// Run serves until ctx ends, and then leaves the sandboxes as they are.
func Run(ctx context.Context, c *config.Config, host Host) error {
	log := host.Log
	db, err := store.Open(ctx, c.StateDir)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, path := range db.DamagedRecords() {
		log.Error("a damaged record was set aside, with the history and events in it; no command runs twice because of that", "file", path)
	}
	engine, err := host.OpenDriver()
	if err != nil {
		return err
	}
	defer engine.Close()
	claim, err := service.ClaimNamespace(ctx, c.Sandbox.Namespace)
	if err != nil {
		return err
	}
	defer claim.Close()
	logs, err := recorder.OpenLogs(c.Recorder, db)
	if err != nil {
		return err
	}
	defer logs.Close()
	past, inherited, err := history.Open(ctx, c.History, db, log)
	if err != nil {
		return err
	}
	sandboxes, err := sandbox.Open(ctx, c.Sandbox, engine, db, recorder.SandboxLogger(log, logs))
	if err != nil {
		return err
	}
	rec := recorder.New(c.Recorder, db, logs, engine, sandboxes, past, log)
	defer rec.Close()
	named, err := sessions.Open(ctx, db, log)
	if err != nil {
		return err
	}
	tracker := calls.NewTracker(past, inherited, rec, named, c.Agent)
	reader := &evidence.Reader{Store: db, Logs: logs, History: past, Sandboxes: sandboxes, Recorder: rec, Log: log}
	redirector, _ := engine.(driver.Redirector)
	gateways := network.New(network.Options{Sandboxes: sandboxes, Engine: redirector, Store: db, Limits: c.Agent, Event: rec.Event, Log: log})
	pools, err := pool.Open(ctx, pool.Options{Sandboxes: sandboxes, Store: db, Event: rec.Event, Log: log})
	if err != nil {
		return err
	}
	callService := calls.New(sandboxes, tracker, reader, gateways, pools)

	checkup := doctor.New(doctor.Options{
		Config: c, Engine: engine.Check, OpenTrial: host.OpenTrial, Alive: sandboxes.Alive, Store: db, Problems: callService.RecordingProblems,
	})
	bodies, metrics := jsonbody.NewBudget(), rec.Metrics(gateways.Metrics())
	tokens := api.NewTokens(c.Access.Tokens, c.Access.ReadOnlyTokens)
	e2bAPI, err := openE2B(ctx, c, db, sandboxes, e2b.Options{Calls: callService, Recorder: rec, Bodies: bodies, Authenticate: tokens.Authenticate, Log: log})
	if err != nil {
		return err
	}
	server := api.New(api.Options{
		Calls: callService, Recorder: rec, Evidence: reader, Bodies: bodies, Log: log,
		Tokens: tokens, Guest: e2bAPI,
		Others: map[string]api.OtherHandler{
			"GET /metrics":       func(w http.ResponseWriter, r *http.Request, _ calls.Client) { metrics.ServeHTTP(w, r) },
			rockapi.Prefix + "/": rockapi.New(bodies),
		},
		Doctor: checkup.Examine,
		Driver: c.Driver, Namespace: c.Sandbox.Namespace,
	})

	log.Info("starting", "version", version.String(), "driver", c.Driver, "namespace", c.Sandbox.Namespace, "state_dir", c.StateDir)
	listeners, err := host.Listen(ctx)
	if err != nil {
		return err
	}
	// The API and the tracker stop first, so that no call takes the end of the other parts for the end of its sandbox.
	parts, stopParts := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return sandboxes.Run(parts, gateways.Observing(tracker)) })
	group.Go(func() error { return gateways.Run(parts) })
	group.Go(func() error { return rec.Run(parts) })
	group.Go(func() error { return past.Run(parts) })
	group.Go(func() error { return reader.Run(parts) })
	group.Go(func() error { return pools.Run(ctx) })
	group.Go(func() error {
		db.FinishCheck(ctx, log)
		return nil
	})
	group.Go(func() error { return e2bAPI.Sandboxes.Run(ctx) })
	group.Go(func() error { return e2bAPI.Builder.Run(ctx) })
	select {
	case <-sandboxes.Ready():
	case <-time.After(firstLookTimeout):
	case <-ctx.Done():
	}
	group.Go(func() error {
		defer stopParts()
		defer tracker.Close()
		return server.Serve(ctx, listeners...)
	})
	service.Notify(ctx, sandboxes, log)
	defer log.Info("stopped, and left the sandboxes as they are")
	return group.Wait()
}
