package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

const (
	// stepTimeout bounds each try, and the removal of the sandbox.
	stepTimeout = 2 * time.Minute
	// lookPause spaces the looks at a sandbox that is starting.
	lookPause = 100 * time.Millisecond
)

// A TrialEngine is a driver with a namespace of its own. So the supervisor never sees the
// sandbox on it, and its OOM kills reach no event, metric or report.
type TrialEngine interface {
	driver.Driver
	// TrialImage returns an image that needs no pull. The caller calls remove, if there is one, once no container uses it.
	TrialImage(ctx context.Context) (image string, remove func(context.Context) error, err error)
	Close() error
}

// TrialConfig returns the settings of a supervisor's TrialEngine. No supervisor's own namespace has a dot, and a label's value has at most 63 characters.
func TrialConfig(c *config.Config) *config.Config {
	trial := *c
	trial.Sandbox.Namespace, trial.RunDir = fmt.Sprintf("%.56s.doctor", c.Sandbox.Namespace), filepath.Join(c.RunDir, "doctor")
	return &trial
}

// A trial is one throwaway sandbox.
type trial struct {
	engine TrialEngine
	ref    driver.Ref
	// startTimeout is how long the sandbox has to answer after a start.
	startTimeout time.Duration
	// container and agent are those of the latest start.
	container *driver.Container
	agent     *agentconn.Agent
}

// prove makes a sandbox, tries all that a sandbox must do, and removes it.
func (d *Doctor) prove(ctx context.Context) (checks []proto.Check) {
	const name = "sandbox"
	select {
	case d.trialSlot <- struct{}{}:
		defer func() { <-d.trialSlot }()
	case <-ctx.Done():
		return []proto.Check{driver.Verdict(name, "", ctx.Err())}
	}
	engine, err := d.OpenTrial()
	if err != nil {
		return []proto.Check{driver.Verdict(name, "", err)}
	}
	defer engine.Close()
	// The trial ends in order even if its caller leaves, since a call that is cut off may still make a container.
	lasting, stop := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	watching.Go(func() { engine.Watch(lasting, func(string) {}) })

	t := &trial{engine: engine, startTimeout: d.Config.Sandbox.PendingDeadline}
	removeImage, err := t.create(lasting, d.Config.Sandbox.Runtime)
	defer func() {
		if err := t.remove(lasting, removeImage); err != nil {
			checks = append(checks, verdict("cleanup", proto.CheckFailed, "run `bulkhead doctor` again, which removes what is left", "%v", err))
		}
	}()
	if err != nil {
		return []proto.Check{failed(name, err)}
	}
	for _, try := range t.tries() {
		if err := t.start(ctx); err != nil {
			return append(checks, failed(try.name, err))
		}
		limited, cancel := context.WithTimeout(ctx, stepTimeout+t.startTimeout)
		check := try.run(limited)
		cancel()
		check.Name = try.name
		if checks = append(checks, check); check.Name == name && check.Status == proto.CheckFailed {
			break
		}
	}
	return checks
}

// failed is the verdict on an error, which always has a hint.
func failed(name string, err error) proto.Check {
	check := driver.Verdict(name, "", err)
	check.Hint = cmp.Or(check.Hint, "the engine's own log may say more; hosts.md in Bulkhead's docs lists what each engine needs")
	return check
}

func (t *trial) create(ctx context.Context, runtime string) (removeImage func(context.Context) error, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if err := t.removeSandboxes(ctx); err != nil { // A crash may have left one.
		return nil, err
	}
	spec := proto.Spec{Name: ident.New("trial"), Network: proto.NetworkNone, Limits: trialLimits, Runtime: runtime}
	if !t.engine.Capabilities().PIDLimit {
		spec.Limits.PIDs = 0
	}
	if spec.Image, removeImage, err = t.engine.TrialImage(ctx); err != nil {
		return nil, err
	}
	t.ref, err = t.engine.Create(ctx, driver.Settings{ID: spec.Name, RunID: ident.New("run"), CreatedAt: time.Now(), Spec: spec})
	return removeImage, err
}

func (t *trial) remove(ctx context.Context, removeImage func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	t.disconnect()
	err := t.removeSandboxes(ctx)
	if err == nil && t.container == nil && t.ref.Sandbox != "" {
		err = t.engine.RemoveVolume(ctx, t.ref.Sandbox) // A create that failed may have left what no list shows.
	}
	if err != nil || removeImage == nil {
		return err
	}
	return removeImage(ctx)
}

func (t *trial) removeSandboxes(ctx context.Context) error {
	all, err := t.engine.List(ctx)
	for name, seen := range all {
		if seen.Primary != nil {
			err = errors.Join(err, t.engine.Remove(ctx, seen.Primary.Ref))
		}
		err = errors.Join(err, t.engine.RemoveVolume(ctx, name))
	}
	return err
}

func (t *trial) disconnect() {
	if t.agent != nil {
		t.agent.Close(net.ErrClosed)
		t.agent = nil
	}
}

// start returns once the agent answers. It starts the sandbox again if a try has ended it.
func (t *trial) start(ctx context.Context) error {
	if t.agent != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.startTimeout)
	defer cancel()
	if err := t.engine.Start(ctx, t.ref); err != nil {
		return err
	}
	var reason error
	for {
		lasting, err := t.connect(ctx)
		if err == nil || lasting {
			return err
		}
		if ctx.Err() == nil || reason == nil {
			reason = err
		}
		if !wait.Sleep(ctx, lookPause) {
			return fmt.Errorf("a new sandbox did not answer within %s: %w", human.Duration(t.startTimeout), reason)
		}
	}
}

// connect makes one attempt. lasting is true of an error that waiting does not mend.
func (t *trial) connect(ctx context.Context) (lasting bool, err error) {
	seen, err := t.engine.Observe(ctx, t.ref.Sandbox)
	switch c := seen.Primary; {
	case err != nil:
		return false, err
	case c == nil:
		return true, proto.CodeSandboxMissing.Errorf("the engine does not list the container that it has just made")
	case c.State == driver.Exited:
		return true, proto.CodeStartFailed.Errorf("the agent of a new sandbox exited with status %d: %s", c.End.ExitCode, cmp.Or(c.End.Message, t.lastWords(ctx)))
	case c.State != driver.Running:
		code := c.Waiting.Code
		return code == proto.ReasonPullFailed || code == proto.ReasonStartFailed, proto.CodeStartFailed.Errorf("%s", cmp.Or(c.Waiting.Message, "it is "+string(c.State)))
	}
	agent := agentconn.New(ctx, agentconn.Target{
		Token: seen.Primary.Token, Dial: func(ctx context.Context) (net.Conn, error) { return t.engine.Dial(ctx, t.ref) },
	})
	if _, err := agent.Health(ctx); err != nil {
		agent.Close(err)
		return errors.Is(err, driver.ErrLinkRefused), err
	}
	t.container, t.agent = seen.Primary, agent
	return false, nil
}

// lastWords is the last line that the agent printed.
func (t *trial) lastWords(ctx context.Context) string {
	lines, err := t.engine.Console(ctx, t.ref, time.Time{})
	if err != nil || len(lines) == 0 {
		return "it printed nothing"
	}
	return lines[len(lines)-1].Text
}

// errEnded is the error of a command that took the sandbox with it.
var errEnded = errors.New("the sandbox ended")

// strain runs one of the agent's bounded jobs.
func (t *trial) strain(ctx context.Context, timeout time.Duration, job string, amount int64, args ...string) (*proto.Result, error) {
	argv := append([]string{driver.AgentPath, "strain", job, strconv.FormatInt(amount, 10)}, args...)
	result, err := t.agent.Exec(ctx, proto.ExecRequest{ID: ident.New("cmd"), Argv: argv, Timeout: proto.MillisOf(timeout), MaxOutput: 1 << 10})
	switch {
	case errors.Is(err, proto.CodeAgentUnreachable) && ctx.Err() == nil:
		t.disconnect()
		// The engine may not have seen the end yet, and would then ignore a start.
		return nil, cmp.Or(t.engine.Stop(ctx, t.ref, 0), errEnded)
	case err != nil:
		return nil, err
	case result.Error != nil:
		return nil, result.Error
	}
	return result, nil
}
