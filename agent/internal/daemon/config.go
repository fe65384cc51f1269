package daemon

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/command"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	tokenVariable = "BULKHEAD_TOKEN"
	// DefaultListen is used when there is neither --listen nor --link.
	DefaultListen = "unix:///run/bulkhead/agent.sock"
	// DefaultLogDir is used by PID 1. Elsewhere, with no --log-dir, the logs stay in memory.
	DefaultLogDir = "/var/log/bulkhead"
	// defaultStopGrace ends before the ten seconds after which Docker kills.
	defaultStopGrace = 8 * time.Second
)

// Config is an agent's settings.
type Config struct {
	Listen []string
	Link   string
	Token  string
	// OpenTCP allows a TCP listener with no token.
	OpenTCP bool

	User, Workdir  string
	Workspace      string
	Sandbox, RunID string
	LogDir         string
	LogBudget      int64
	Threshold      float64
	PIDLimit       int64
	StopSignal     unix.Signal
	StopGrace      time.Duration
	StopStatus     int
	Main           []string
	AwaitNetwork   bool
	Sessions       proto.SessionDefaults

	// Fallback, if set, makes the routes outside /v1.
	Fallback func(*api.Services) api.Fallback
}

// Defaults returns the settings that no flag has changed.
func Defaults() Config {
	config := Config{
		Token: strings.TrimSpace(os.Getenv(tokenVariable)), LogBudget: journal.DefaultBudget, Threshold: monitor.DefaultThreshold,
		StopSignal: unix.SIGTERM, StopGrace: defaultStopGrace, Workspace: proto.Workspace,
	}
	if isInit() {
		config.LogDir = DefaultLogDir
	}
	return config
}

func isInit() bool { return os.Getpid() == 1 }

// supervised agents outlive their main command, and leave showing its output to the supervisor.
func (c *Config) supervised() bool { return c.Link != "" || c.Sandbox != "" }

// linkDir is empty for an agent with no link.
func (c *Config) linkDir() string {
	dir, _ := filepath.Split(c.Link)
	return dir
}

const usage = `bulkhead-agent runs a sandbox's commands, as its PID 1.

Usage:
  bulkhead-agent [flags] [-- MAIN COMMAND...]
  bulkhead-agent health        exit 0 if this container's agent answers
  bulkhead-agent stop          stop this container's agent, and wait
  bulkhead-agent install DEST [DIR...]
                               copy this program to DEST, and let any user write to each DIR
  bulkhead-agent copy ROOT     save or restore files for a supervisor, in its helper container
  bulkhead-agent seed DIR DEST
                               copy DIR to a new volume's directory DEST, once
  bulkhead-agent redirect      send connections to the agent, from a helper container with CAP_NET_ADMIN
  bulkhead-agent strain JOB AMOUNT [FILE]
                               use so much memory, cpu, disk or so many processes, for doctor's sandbox
  bulkhead-agent workdir FILE  write the working directory to FILE
  bulkhead-agent --version

Example:
  BULKHEAD_TOKEN=secret bulkhead-agent --listen tcp://127.0.0.1:8000 -- python3 server.py

Flags:
`

// ParseFlags reads the command line. For --help it writes the usage to help, and returns flag.ErrHelp.
func ParseFlags(args []string, help io.Writer) (Config, error) {
	c := Defaults()
	flags := flag.NewFlagSet("bulkhead-agent", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("listen", "serve on `ADDRESS`, unix://PATH or tcp://HOST:PORT; may be repeated; TCP needs a token (default "+DefaultListen+")",
		func(address string) error { c.Listen = append(c.Listen, address); return nil })
	flags.StringVar(&c.Link, "link", "", "serve the supervisor that listens on the socket `PATH`")
	flags.Func("token-file", "read the token from `FILE` instead of "+tokenVariable, c.readToken)
	flags.StringVar(&c.User, "user", "", "run commands as `USER`: NAME, UID or UID:GID (default the agent's own)")
	flags.StringVar(&c.Workdir, "workdir", "", "start commands in `DIR` (default the image's WORKDIR, else the workspace)")
	flags.BoolVar(&c.AwaitNetwork, "await-network", false, "start the main command only once a supervisor has set up the network")
	flags.Func("workspace", "make `DIR` the workspace, which goes to the user if it is empty (default "+proto.Workspace+")", c.setWorkspace)
	flags.Func("source", "source `FILE` in every session, before the session's own; may be repeated",
		func(path string) error { c.Sessions.StartupFiles = append(c.Sessions.StartupFiles, path); return nil })
	c.Sessions.NoTerminal = flags.Bool("no-terminal", false, "give sessions pipes instead of a terminal, unless they ask for one")
	flags.StringVar(&c.Sandbox, "sandbox", "", "the sandbox's `NAME`, for the logs; the agent then outlives its main command")
	flags.StringVar(&c.RunID, "run-id", "", "the sandbox's run `ID`, for the logs")
	flags.String("memo", "", "ignore `TEXT`, which a supervisor keeps here for itself")
	flags.StringVar(&c.LogDir, "log-dir", c.LogDir, "write the logs in `DIR` (default "+DefaultLogDir+" as PID 1, else memory only)")
	flags.Func("log-budget", "let the logs take `SIZE` in all (default "+human.Size(c.LogBudget)+")", c.setLogBudget)
	flags.Func("pressure", fmt.Sprint("warn at `PERCENT` of a limit (default ", c.Threshold, ")"), c.setThreshold)
	flags.Func("pid-limit", "measure PIDs against `COUNT`, the limit of a cgroup above the agent's own, such as a pod's", c.setPIDLimit)
	flags.Func("stop-signal", "stop on `SIGNAL`; PID 1 ignores all others (default TERM)", c.setStopSignal)
	flags.Func("stop-grace", fmt.Sprint("on stop, wait `DURATION` between TERM and KILL (default ", c.StopGrace, ")"),
		func(text string) (err error) { c.StopGrace, err = human.ParseDuration(text); return err })
	flags.IntVar(&c.StopStatus, "stop-status", 0, "on stop, exit with `STATUS`, unless that is the main command's to give (default 0)")

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(help, usage)
		flags.VisitAll(func(f *flag.Flag) {
			value, text := flag.UnquoteUsage(f)
			fmt.Fprintf(help, "  --%-22s %s\n", f.Name+" "+value, text)
		})
	}
	if err != nil {
		return c, fmt.Errorf("%w; see bulkhead-agent --help", err)
	}
	c.Main = flags.Args()
	return c, nil
}

func (c *Config) readToken(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if c.Token = strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff")); c.Token == "" {
		return errors.New("the file is empty")
	}
	return nil
}

func (c *Config) setWorkspace(path string) error {
	if c.Workspace = filepath.Clean(path); !filepath.IsAbs(path) {
		return errors.New("want an absolute path")
	}
	return nil
}

func (c *Config) setLogBudget(text string) (err error) {
	if c.LogBudget, err = human.ParseSize(text); err == nil && c.LogBudget < journal.LeastBudget {
		return fmt.Errorf("the least is %s", human.Size(journal.LeastBudget))
	}
	return err
}

func (c *Config) setThreshold(text string) (err error) {
	c.Threshold, err = strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if valid := err == nil && c.Threshold >= 1 && c.Threshold <= 100; !valid {
		return errors.New("want a percentage from 1 to 100")
	}
	return nil
}

func (c *Config) setPIDLimit(text string) (err error) {
	if c.PIDLimit, err = strconv.ParseInt(text, 10, 64); err != nil || c.PIDLimit < 0 {
		return errors.New("want a whole number, or 0 for none")
	}
	return nil
}

func (c *Config) setStopSignal(text string) (err error) {
	if c.StopSignal, err = command.ParseSignal(text); err == nil && !catchable(c.StopSignal) {
		return errors.New("the agent cannot stop on that signal; try TERM or RTMIN+3")
	}
	return err
}
