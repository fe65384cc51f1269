// Package cli is the bulkhead command. It reaches the supervisor only through package client.
//
// The verbs are in the packages under verbs, and this package lists them. A verb reads its
// flags with package cmdline, gets a client from package app, and prints with package render.
// It returns a failure for [Main] to print. Results go to stdout, and all else to stderr.
package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/verbs/command"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/verbs/file"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/verbs/record"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/verbs/sandbox"
)

// Main runs one command line and returns the status to exit with.
func Main(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app.App{Output: render.Output{Stdout: stdout, Stderr: stderr}, Stdin: stdin, Caller: "cli"}
	root := verbs{a}.root()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	return a.Fail(cmd, args, err)
}

// Commands returns the tree of verbs, for documentation and for tests of the surface.
func Commands() *cobra.Command { return verbs{new(app.App)}.root() }

// verbs has the verbs that are about Bulkhead itself.
type verbs struct{ *app.App }

func (v verbs) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "bulkhead",
		Short: "Run untrusted commands in sandboxes that survive them",
		Long: `Bulkhead runs untrusted commands in containers. No mistake takes a sandbox down,
no crash loses a workspace, and every failure names its cause.

It talks to the supervisor at BULKHEAD_HOST, with BULKHEAD_TOKEN, or else to the
local one. Sizes are written like 512m or 1.5G, and durations like 90s or 1h30m.

It exits with 0, with 1 after a failure, and with 2 after a mistake in the command
line. A verb that runs a command exits with that command's status.`,
		Example: `  bulkhead create box --image python:3.13 --memory 512m
  bulkhead exec box -- python -c 'print(6 * 7)'
  bulkhead diagnose box`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.PersistentFlags().StringVarP(&v.Host, "host", "H", "", "`address` of the supervisor, in place of BULKHEAD_HOST")
	cmdline.ChoiceVarP(root, root.PersistentFlags(), &v.Format, "output", "o", "print for people or for programs (default table)", render.FormatTable, render.FormatJSON)
	root.SetVersionTemplate("bulkhead {{.Version}}\n")

	sandboxes, commands, files, records := sandbox.Verbs(v), command.Verbs(v), file.Verbs(v), record.Verbs(v)
	section := func(title string, verbs ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, verb := range verbs {
			verb.GroupID = title
			root.AddCommand(verb)
		}
	}
	section("Sandboxes",
		sandboxes.Create(),
		sandboxes.Ls(),
		sandboxes.Status(),
		sandboxes.Top(),
		sandboxes.Start(),
		sandboxes.Stop(),
		sandboxes.Pause(),
		sandboxes.Update(),
		sandboxes.Rebuild(),
		sandboxes.Extend(),
		sandboxes.Network(),
		sandboxes.Rm(),
		sandboxes.Pool(),
		sandboxes.Operation(),
	)
	section("Commands and files",
		commands.Exec(),
		commands.Run(),
		commands.Ps(),
		commands.Attach(),
		commands.Kill(),
		commands.Command(),
		commands.Shell(),
		commands.Session(),
		files.Cp(),
		files.File(),
		commands.PortForward(),
	)
	section("Workspaces and snapshots",
		files.Backup(),
		files.Restore(),
		files.Commit(),
		sandboxes.Snapshot(),
		sandboxes.Fork(),
		sandboxes.Reset(),
	)
	section("Finding out why",
		records.Diagnose(),
		records.Report(),
		records.Events(),
		records.Log(),
		records.History(),
		records.Replay(),
	)
	section("Bulkhead itself",
		v.doctorCommand(),
		v.mcpCommand(),
		v.versionCommand(),
		v.completionCommand(),
	)
	root.SetHelpCommandGroupID("Bulkhead itself")
	return cmdline.Group(root)
}
