package compat

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/daemon"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/dialect"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// dialectVariable makes every request count as one dialect.
const dialectVariable = "BULKHEAD_DIALECT"

// versions are those of the programs whose protocol is served. Scripts compare them.
var versions = map[dialect.Dialect]string{dialect.Rocklet: "1.2.17", dialect.SWEReX: "1.4.0"}

// StandsIn reports whether path has the name of one of those programs.
func StandsIn(path string) bool { return versions[dialect.Dialect(filepath.Base(path))] != "" }

// Configure reads the command line of the program that the agent was started as,
// and adds the routes. It returns flag.ErrHelp once it has written help or a version to out.
func Configure(argv []string, out io.Writer) (config daemon.Config, err error) {
	settings := Settings{Forced: dialect.Dialect(os.Getenv(dialectVariable))}
	if settings.Forced != "" && versions[settings.Forced] == "" {
		return config, fmt.Errorf("cannot use %s=%q: want %s or %s", dialectVariable, settings.Forced, dialect.Rocklet, dialect.SWEReX)
	}
	var console proto.Level
	if StandsIn(argv[0]) {
		settings.Program = dialect.Dialect(filepath.Base(argv[0]))
		if config, err = parseFlags(settings.Program, argv[1:], out); err == nil {
			console, err = applyLogSettings(settings.Program, &config)
		}
	} else {
		config, err = daemon.ParseFlags(argv[1:], out)
	}
	settings.LogDir = config.LogDir
	config.Fallback = func(native *api.Services) api.Fallback {
		if console != "" {
			background.Go(func() { printJournal(native.Journal, console, out) })
		}
		return Routes(native, settings)
	}
	return config, err
}

func parseFlags(name dialect.Dialect, args []string, out io.Writer) (daemon.Config, error) {
	config := daemon.Defaults()
	flags := flag.NewFlagSet(string(name), flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	host := flags.String("host", "0.0.0.0", "listen on this address")
	port := flags.Int("port", 8000, "listen on this port")
	version := flags.Bool("version", false, "print the version of the protocol")
	flags.BoolVar(version, "v", false, "the same as --version")
	var token string
	if name == dialect.SWEReX {
		flags.StringVar(&token, "auth-token", "", "ask clients for this token (default BULKHEAD_TOKEN)")
	}
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprintf(out, "This is bulkhead-agent, standing in for %s.\n\nExample:\n  BULKHEAD_TOKEN=secret %[1]s --port 8000\n\nFlags:\n", name)
		flags.SetOutput(out)
		flags.PrintDefaults()
		return config, err
	case err != nil:
		return config, fmt.Errorf("%w; see %s --help", err, name)
	case flags.NArg() > 0:
		return config, fmt.Errorf("cannot use the argument %q; see %s --help", flags.Arg(0), name)
	case *version:
		fmt.Fprintln(out, versions[name])
		return config, flag.ErrHelp
	}
	config.Listen = []string{"tcp://" + net.JoinHostPort(*host, strconv.Itoa(*port))}
	config.Token = cmp.Or(token, config.Token)
	config.OpenTCP = name == dialect.Rocklet
	if config.Token == "" && !config.OpenTCP {
		return config, errors.New("whoever reaches the port could run any command, so it needs a token: give --auth-token")
	}
	// Both programs start commands where they were started themselves.
	config.Workdir, _ = os.Getwd()
	return config, nil
}
