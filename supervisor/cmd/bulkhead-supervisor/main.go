// Command bulkhead-supervisor keeps a host's sandboxes healthy, and serves their API.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/daemon"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/doctor"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/service"
)

const (
	exitFailed = 1
	// exitRefused is for a setting or a store that starting again would not fix, so
	// systemd does not. It is EX_CONFIG, and must not be 2, with which Go exits from a crash.
	exitRefused = 78
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := command().ExecuteContext(ctx)
	if err == nil || ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return
	}
	failure := proto.ErrorOf(err)
	fmt.Fprintln(os.Stderr, "bulkhead-supervisor:", failure.Message)
	if failure.Hint != "" {
		fmt.Fprintln(os.Stderr, "hint:", failure.Hint)
	}
	if failure.Code == proto.CodeInvalidRequest || errors.Is(err, store.ErrNewer) {
		os.Exit(exitRefused)
	}
	os.Exit(exitFailed)
}

func command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bulkhead-supervisor",
		Short: "Keep a host's sandboxes healthy, and serve their API",
		Long: `Keep a host's sandboxes healthy, and serve their API. Stopping it disturbs no
sandbox and no running command.

A flag overrides the environment (BULKHEAD_STATE_DIR for --state-dir), which overrides
the config file. DOCKER_HOST names the engine, or else the Docker context does.
A TCP listener needs a token, from BULKHEAD_TOKEN or a file.`,
		Example: `  bulkhead-supervisor
  bulkhead-supervisor --listen unix:///tmp/try.sock --state-dir /tmp/try --namespace try
  bulkhead-supervisor --config config.toml --check`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		Args:              func(cmd *cobra.Command, args []string) error { return misused(cmd, cobra.NoArgs(cmd, args)) },
	}
	cmd.SetFlagErrorFunc(misused)
	cmd.SetVersionTemplate("bulkhead-supervisor {{.Version}}\n")
	config.AddFlags(cmd.Flags())
	check := cmd.Flags().Bool("check", false, "check the settings, and exit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := config.Load(cmd.Flags(), config.ThisProcess())
		if err != nil {
			return err
		}
		if *check {
			_, err := fmt.Println("The settings are valid.")
			return err
		}
		if os.Getenv("GOGC") == "" {
			service.PaceCollector()
		}
		log := service.Logger(settings.LogLevel, settings.LogJSON)
		return daemon.Run(cmd.Context(), settings, daemon.Host{
			Log:        log,
			OpenDriver: func() (daemon.Driver, error) { return openDriver(settings) },
			OpenTrial:  func() (doctor.TrialEngine, error) { return openDriver(doctor.TrialConfig(settings)) },
			Listen:     func(ctx context.Context) ([]net.Listener, error) { return service.Listen(ctx, settings, log) },
		})
	}
	return cmd
}

func misused(_ *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return proto.CodeInvalidRequest.Errorf("%w", err).WithHint("see `bulkhead-supervisor --help`")
}
