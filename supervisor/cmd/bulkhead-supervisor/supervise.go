package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/docker"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver/kube"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/api"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/rockapi"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/doctor"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/service"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/recorder"
)

// firstLook is how long callers are kept waiting for the engine's first answer. After
// that they are served without it, and see their sandboxes as unknown.
const firstLook = 5 * time.Second

func supervise(ctx context.Context, c *config.Config) error {
	log := service.Logger(c.LogLevel, c.LogJSON)
	db, err := store.Open(ctx, c.StateDir)
	if err != nil {
		return err
	}
	defer db.Close()
	engine, err := openDriver(c)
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
	calls, err := history.Open(ctx, c.History, c.Agent, db, log)
	if err != nil {
		return err
	}
	sandboxes, err := sandbox.Open(ctx, c.Sandbox, engine, db, recorder.SandboxLogger(log, logs))
	if err != nil {
		return err
	}
	rec := recorder.New(c.Recorder, db, logs, engine, sandboxes, func(ctx context.Context, id string, q proto.TimelineQuery) ([]proto.Call, error) {
		spec, err := sandboxes.Spec(id)
		if err != nil {
			return nil, err
		}
		return calls.Evidence(ctx, id, spec.Env, q)
	}, log)
	defer rec.Close()
	server := api.New(api.Options{
		Sandboxes: sandboxes, History: calls, Recorder: rec, Guard: c.Agent, Log: log,
		Tokens: api.NewTokens(c.Access.Tokens, c.Access.ReadOnlyTokens),
		Doctor: doctor.Doctor{Config: c, Engine: engine.Check, Alive: sandboxes.Alive}.Examine,
		Driver: c.Driver, Namespace: c.Sandbox.Namespace,
	})
	server.Mount("GET /metrics", rec.Metrics())
	server.Mount(rockapi.Prefix+"/", rockapi.New(server))

	log.Info("starting", "version", version.String(), "driver", c.Driver, "namespace", c.Sandbox.Namespace, "state_dir", c.StateDir)
	listeners, err := service.Listen(ctx, c, log)
	if err != nil {
		return err
	}
	// The API stops first, so that no call takes the end of the rest for the end of its sandbox.
	behind, stopBehind := context.WithCancel(context.WithoutCancel(ctx))
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return sandboxes.Run(behind, calls.Observing(rec)) })
	group.Go(func() error { return rec.Run(behind) })
	group.Go(func() error { return calls.Run(behind) })
	select {
	case <-sandboxes.Ready():
	case <-time.After(firstLook):
	case <-ctx.Done():
	}
	group.Go(func() error {
		defer stopBehind()
		return server.Serve(ctx, listeners...)
	})
	service.Notify(ctx, sandboxes, log)
	defer log.Info("stopped, and left the sandboxes as they are")
	return group.Wait()
}

// An openedDriver has the methods that only main uses.
type openedDriver interface {
	driver.Driver
	Check(ctx context.Context) []proto.Check
	Close() error
}

func openDriver(c *config.Config) (openedDriver, error) {
	if k := c.Kubernetes; c.Driver == config.Kubernetes {
		return kube.New(kube.Options{
			Namespace: c.Sandbox.Namespace, Kubeconfig: k.Kubeconfig, KubeNamespace: k.Namespace,
			AgentImage: k.AgentImage, StorageClass: k.StorageClass, ClaimSize: k.ClaimSize,
		})
	}
	if err := service.MakeDir(c.RunDir); err != nil {
		return nil, proto.CodePermissionDenied.Errorf("cannot make the run directory: %w", err).
			WithHint("pass --run-dir with a directory that this user may write")
	}
	return docker.New(docker.Options{Namespace: c.Sandbox.Namespace, AgentBinary: c.AgentBinary, StateDir: c.StateDir, RunDir: c.RunDir})
}
