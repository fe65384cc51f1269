// Package daemon puts an agent together, and takes it from boot to exit.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/files"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/network"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/session"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// replyTimeout is how long the last replies and log records have to reach their callers.
	replyTimeout = time.Second
	// budgetPerQueuedLog sizes the queue of log records, which is copied twice as it is written.
	budgetPerQueuedLog = 8
)

type agent struct {
	config    Config
	journal   *journal.Journal
	monitor   *monitor.Monitor
	commands  *command.Registry
	server    *api.Server
	collector collector
}

// Run runs an agent until it is told to stop or, if it stands alone, its main command
// ends. It returns the status to exit with, and an error only if it could not start.
func Run(config Config) (status int, err error) {
	stop := catchSignals(config.StopSignal)
	a, err := assemble(config)
	if err != nil {
		return proto.ExitFailure, err
	}
	watching, stopWatching := context.WithCancel(context.Background())
	defer stopWatching()
	background.Loop(func() { a.monitor.Run(watching, a.collector.pause) })
	background.Loop(func() { a.monitor.Enforce(watching) })
	background.Loop(a.logPanics)

	a.journal.Printf(proto.LevelInfo, "agent %s started as PID %d", version.String(), os.Getpid())
	serve, err := a.listen()
	if err != nil {
		a.journal.Printf(proto.LevelError, "%v", err)
		a.journal.Close()
		return proto.ExitFailure, err
	}
	if err := treecopy.Recover(config.Workspace); err != nil {
		a.journal.Printf(proto.LevelWarn, "cannot clean up after a restore that was cut short: %v", err)
	}
	mainEnded, err := a.startMain()
	if err != nil {
		a.journal.Close()
		return proto.ExitFailure, err
	}
	unmapProgram()
	serve()

	select {
	case received := <-stop:
		a.journal.Printf(proto.LevelInfo, "stopping on signal %d", received)
	case <-mainEnded:
		a.journal.Printf(proto.LevelInfo, "stopping, since the main command has ended")
	}
	return a.stop(), nil
}

func assemble(config Config) (*agent, error) {
	children, err := reaper.New()
	if err != nil {
		return nil, err
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, tokenVariable+"=") })
	a := &agent{config: config}
	budget := memory.Follow(monitor.OpenMemoryLimit(config.linkDir()), a.collector.setBudget)
	gateway := network.New(budget)
	spawner, err := process.NewSpawner(children, process.Defaults{
		Env: env, NetworkEnv: gateway.Env, Dir: config.Workdir, Workspace: config.Workspace, User: config.User,
		ProcessLimit: monitor.OpenProcessLimit(config.linkDir()),
	}, budget)
	if err != nil {
		return nil, err
	}
	a.journal = journal.Open(journal.Config{
		Dir: config.LogDir, Budget: config.LogBudget, MaxQueued: int(budget() / budgetPerQueuedLog), Sandbox: config.Sandbox, RunID: config.RunID,
	})
	labels := new(monitor.Labels)
	a.monitor = monitor.New(monitor.Config{
		Disks: []string{"/", config.Workspace, config.LogDir}, Threshold: config.Threshold, LinkDir: config.linkDir(), PIDLimit: config.PIDLimit,
	}, spawner.Tree, a.journal, labels)

	_, pidLimit := a.monitor.Limits()
	threads.Reserve(int(min(threads.Spare, cmp.Or(pidLimit/3, threads.Spare))))
	// This closes the agent's environment, memory and descriptors to its commands, root's too.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot hide the agent's memory from commands: %w", err)
	}

	a.commands = command.NewRegistry(command.Config{
		Spawner: spawner, Monitor: a.monitor, Labels: labels, Journal: a.journal, Memory: budget, Network: gateway, Token: config.Token,
	})
	services := api.Services{
		Commands: a.commands, Monitor: a.monitor, Journal: a.journal, Spawner: spawner,
		Sessions: session.NewManager(spawner, a.commands, config.Sessions), Files: files.New(spawner), Network: gateway,
	}
	var fallback api.Fallback
	if config.Fallback != nil {
		fallback = config.Fallback(&services)
	}
	a.server = api.New(services, config.Token, fallback)
	return a, nil
}

// logPanics runs for as long as the agent does.
func (a *agent) logPanics() {
	for report := range background.Panics() {
		a.journal.Printf(proto.LevelError, "%s", report)
	}
}

// startMain returns a channel that is closed when the main command's end is the agent's too.
func (a *agent) startMain() (<-chan struct{}, error) {
	if len(a.config.Main) == 0 {
		return nil, nil
	}
	main := command.Main{Argv: a.config.Main}
	if !a.config.supervised() {
		main.Stdin, main.Stdout, main.Stderr, main.Console = os.Stdin, os.Stdout, os.Stderr, inForeground()
	}
	if a.config.AwaitNetwork {
		background.Go(func() {
			<-a.server.Network.Settled()
			if _, err := a.commands.StartMain(main); err != nil {
				a.warn("cannot start the main command: %v", err)
			}
		})
		return nil, nil
	}
	started, err := a.commands.StartMain(main)
	if err != nil || a.config.supervised() {
		return nil, err
	}
	return started.Done(), nil
}

// inForeground reports whether the agent has a terminal to hand on, as under `docker run -it`.
func inForeground() bool {
	group, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}

// stop ends every command, and gives callers their results and followers the last records.
func (a *agent) stop() (status int) {
	a.commands.Stop(a.config.StopGrace)
	status = a.config.StopStatus
	if main := a.commands.Main(); main != nil && main.Result != nil && !a.config.supervised() {
		status = main.Result.ExitStatus()
		if result := main.Result; result.Error != nil || len(result.LimitsHit) > 0 {
			fmt.Fprintln(os.Stderr, "bulkhead-agent:", result.Message)
		}
	}
	a.monitor.Finish()
	a.journal.Printf(proto.LevelInfo, "agent stopped")
	a.journal.Close()
	ctx, cancel := context.WithTimeout(context.Background(), replyTimeout)
	defer cancel()
	a.server.Shutdown(ctx)
	return status
}

// warn is for what an operator must see even with no way to call the agent.
func (a *agent) warn(format string, args ...any) {
	a.journal.Printf(proto.LevelWarn, format, args...)
	fmt.Fprintf(os.Stderr, "bulkhead-agent: "+format+"\n", args...)
}
