package sandbox

import (
	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (v Verbs) Start() *cobra.Command {
	return v.fleetCommand(&cobra.Command{
		Use:        "start NAME... | --label KEY=VALUE",
		SuggestFor: []string{"unpause", "resume", "recover"},
		Short:      "Bring a sandbox up, by whichever step it needs",
		Long: `Bring a paused, stopped, crashed or quarantined sandbox up, and return once its
agent answers. It unpauses, starts, or puts a backup container back, as needed.`,
		Example: `  bulkhead start box
  bulkhead start --label run=42`,
	}, &change{kind: proto.OpStart, done: "Started", submit: (*client.Sandbox).Start})
}

func (v Verbs) Stop() *cobra.Command {
	return v.fleetCommand(&cobra.Command{
		Use:   "stop NAME... | --label KEY=VALUE",
		Short: "End a sandbox's processes and keep its files",
		Long:  "End a sandbox's processes and keep its files. It stays stopped, across reboots, until `bulkhead start`.",
		Example: `  bulkhead stop box
  bulkhead stop --label run=42`,
	}, &change{kind: proto.OpStop, done: "Stopped", submit: (*client.Sandbox).Stop})
}

func (v Verbs) Pause() *cobra.Command {
	return v.changeCommand(&cobra.Command{
		Use:   "pause NAME...",
		Short: "Freeze a sandbox's processes until it is started",
		Example: `  bulkhead pause box
  bulkhead start box`,
	}, &change{kind: proto.OpPause, done: "Paused", submit: (*client.Sandbox).Pause})
}
