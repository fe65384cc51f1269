// Command bulkhead-agent is PID 1 of a sandbox, and runs its commands.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/compat"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/daemon"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/files"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/network"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/strain"
	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func main() {
	status, err := run(os.Args)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bulkhead-agent:", err)
		if hint := proto.ErrorOf(err).Hint; hint != "" {
			fmt.Fprintln(os.Stderr, "hint:", hint)
		}
		status = max(status, 1)
	}
	os.Exit(status)
}

func run(argv []string) (status int, err error) {
	switch args := argv[1:]; {
	case compat.StandsIn(argv[0]):
		// Only that program's flags apply.
	case len(args) == 1 && (args[0] == "--version" || args[0] == "version"):
		fmt.Println("bulkhead-agent", version.String())
		return 0, nil
	case len(args) == 1 && args[0] == "health":
		return 0, daemon.Probe(os.Stdout)
	case len(args) == 1 && args[0] == "stop":
		return 0, daemon.StopInit()
	case len(args) == 1 && args[0] == "redirect":
		return 0, network.Redirect()
	case len(args) == 2 && args[0] == "copy":
		return 0, files.CopyOnce(args[1])
	case len(args) == 3 && args[0] == "seed":
		return 0, daemon.Seed(args[1], args[2])
	case len(args) == 2 && args[0] == "workdir":
		return 0, daemon.WriteWorkDir(args[1])
	case len(args) >= 1 && args[0] == "strain":
		return 0, strain.Run(args[1:])
	case len(args) >= 2 && args[0] == "install":
		return 0, errors.Join(daemon.Install(args[1]), daemon.OpenToAll(args[2:]))
	}
	config, err := compat.Configure(argv, os.Stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0, nil
	}
	if err != nil {
		return proto.ExitFailure, err
	}
	return daemon.Run(config)
}
