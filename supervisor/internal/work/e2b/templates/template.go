package templates

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/workspacedir"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
)

const (
	// DefaultUser is the account that E2B's clients expect in every sandbox.
	DefaultUser = "user"
	defaultHome = "/home/" + DefaultUser
	root        = "root"

	// Label is the key of the label that names a sandbox's template.
	Label = "e2b.template"

	// ReadyTimeout is how long a ready command is tried.
	ReadyTimeout = 10 * time.Minute
	// installGrace is how long a start command may take to provide a program that the ready command uses.
	installGrace  = time.Minute
	scriptTimeout = 10 * time.Minute
	maxReadyPause = time.Second
	maxQuoted     = 1 << 10
)

var (
	//go:embed account.sh
	accountScript string
	//go:embed copy.sh
	copyScript string
	//go:embed workdir.sh
	workDirScript string
)

// Settings are what a template has beyond its files.
type Settings struct {
	User string `json:"user"`
	// WorkDir is empty for the user's home.
	WorkDir string            `json:"workdir,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Start is the main command of each sandbox, and Ready succeeds once that serves.
	Start []string `json:"start,omitempty"`
	Ready []string `json:"ready,omitempty"`
	// HasAccount is true if the image of a sandbox, and so each new container of it, has the user's account.
	HasAccount bool `json:"has_account,omitempty"`
}

// command runs as the SDKs' own commands do.
func (s Settings) command(argv ...string) proto.ExecRequest {
	return proto.ExecRequest{Argv: argv, User: s.User, Cwd: s.WorkDir, Env: s.Env, Login: true}
}

// A Template is what a sandbox starts from. It has either an image or a snapshot.
type Template struct {
	Name       string
	Image      string
	SnapshotID string
	Settings
}

// Spec returns the spec of a sandbox from t. It names the network, so that a snapshot's is never inherited.
func (c *Catalog) Spec(t Template, name string, network netpolicy.Network) proto.Spec {
	s := proto.Spec{
		Name: name, Image: t.Image, From: t.SnapshotID, User: root, Command: t.Start, Network: network.Name, Allow: network.Rules,
		Env: map[string]string{"E2B_SANDBOX": "true"}, Labels: map[string]string{Label: t.Name},
	}
	maps.Copy(s.Env, t.Env)
	if t.HasAccount {
		s.User = t.User
	}
	switch {
	case t.WorkDir != "" && workspacedir.Check(t.WorkDir) == nil:
		s.Workspace = t.WorkDir
	case t.Image != "":
		s.Workspace = defaultHome
	}
	// E2B's sandboxes have one file system, within which any file can be renamed. An engine that
	// cannot take snapshots keeps no container either, so there the workspace needs a volume.
	if c.Sandboxes.Snapshots().Supported() {
		s.Storage = proto.StorageEphemeral
	}
	return s
}

// AddAccount makes an account, unless the sandbox has it.
func AddAccount(ctx context.Context, box *calls.Sandbox, name string) error {
	if err := runScript(ctx, box, accountScript, name); err != nil {
		return fmt.Errorf("cannot make the account %s: %w", name, err)
	}
	return nil
}

// runScript runs one of this package's scripts as root.
func runScript(ctx context.Context, box *calls.Sandbox, script string, args ...string) error {
	_, err := run(ctx, box, proto.ExecRequest{Argv: append([]string{"/bin/sh", "-c", script, "sh"}, args...), User: root, Cwd: "/"})
	return err
}

// run returns the output of a command that must succeed.
func run(ctx context.Context, box *calls.Sandbox, req proto.ExecRequest) (string, error) {
	req.Timeout = proto.MillisOf(scriptTimeout)
	result, err := box.Exec(ctx, req)
	if err != nil {
		return "", err
	}
	return result.Stdout, failure(result)
}

// failure is nil for a command that succeeded.
func failure(result *proto.Result) error {
	if result.Outcome == proto.OutcomeExited && result.ExitStatus() == 0 {
		return nil
	}
	why := result.Message
	if result.Error != nil {
		why = result.Error.Message
	}
	why = cmp.Or(why, fmt.Sprintf("it exited with status %d", result.ExitStatus()))
	if output := strings.TrimSpace(cmp.Or(result.Stderr, result.Stdout)); output != "" {
		why += ": " + human.Cut(output, maxQuoted)
	}
	return proto.CodeStartFailed.Errorf("%s", why)
}

// AwaitReady runs the ready command until it succeeds. It gives up early if the start command, which has the given id, has failed.
func (s Settings) AwaitReady(ctx context.Context, box *calls.Sandbox, startID string) error {
	if s.Ready == nil {
		return nil
	}
	began := time.Now()
	deadline := began.Add(ReadyTimeout)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, maxReadyPause) {
		req := s.command(s.Ready...)
		req.Timeout = proto.MillisOf(max(time.Until(deadline), time.Second))
		result, err := box.Exec(ctx, req)
		if err = cmp.Or(err, s.checkStart(ctx, box, startID)); err != nil {
			return err
		}
		switch notReady := failure(result); {
		case notReady == nil:
			return nil
		case strings.Contains(result.Stderr, ": command not found") && time.Since(began) > installGrace:
			return fmt.Errorf("the ready command needs a program that the image lacks, so install it in a step: %w", notReady)
		case time.Now().After(deadline):
			return fmt.Errorf("the ready command did not succeed within %s: %w", human.Duration(ReadyTimeout), notReady)
		case !wait.Sleep(ctx, pause):
			return calls.Interrupted(ctx, ctx.Err())
		}
	}
}

func (s Settings) checkStart(ctx context.Context, box *calls.Sandbox, id string) error {
	if s.Start == nil {
		return nil
	}
	// A main command that waits for the network may not be known yet. Any other trouble fails the next ready command.
	if start, err := box.Command(ctx, id, proto.CommandQuery{}); err == nil && start.Result != nil {
		if err := failure(start.Result); err != nil {
			return fmt.Errorf("the start command failed: %w", err)
		}
	}
	return nil
}
