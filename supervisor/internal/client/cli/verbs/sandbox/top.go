package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) Top() *cobra.Command {
	var once bool
	order, interval := "cpu", 2*time.Second
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show what each running sandbox uses",
		Long: `Show what each running sandbox uses. On a terminal the table is kept up to date
until q or Ctrl-C. Anywhere else, and with -o json, it is printed once.`,
		Example:           "  bulkhead top --sort memory",
		Args:              cmdline.Takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: v.Action(func(ctx context.Context, c *client.Client, _ []string) error {
			fd, live := render.TerminalOf(v.Stdout)
			live = live && !once && !v.JSON()
			var quit <-chan struct{}
			if live {
				pressed, restore := v.WatchKey('q')
				defer restore()
				quit = pressed
			}
			for {
				samples, err := c.Top(ctx)
				if err != nil {
					return err
				}
				sortSamples(samples, order)
				if !live {
					return v.Print(samples, func() error { return v.ShowUse(samples, len(samples)) })
				}
				_, height, _ := term.GetSize(fd) // zero where it is not known
				fmt.Fprint(v.Stdout, "\x1b[H\x1b[J")
				if err := v.ShowUse(samples, max(cmp.Or(height, 24)-3, 1)); err != nil {
					return err
				}
				select {
				case <-ctx.Done():
					return nil
				case <-quit:
					return nil
				case <-time.After(max(interval, 200*time.Millisecond)):
				}
			}
		}),
	}
	cmdline.ChoiceVar(cmd, &order, "sort", "what to sort by (default cpu)", "cpu", "memory", "pids", "disk", "name")
	cmd.Flags().Var(cmdline.DurationValue(&interval), "interval", "the time between updates (default 2s)")
	cmd.Flags().BoolVar(&once, "once", false, "print the table once, even on a terminal")
	return cmd
}

func sortSamples(samples []proto.Sample, order string) {
	weight := func(s proto.Sample) float64 {
		return map[string]float64{"cpu": s.CPUPercent, "memory": float64(s.Memory), "pids": float64(s.PIDs), "disk": float64(s.Disk)}[order]
	}
	slices.SortFunc(samples, func(a, b proto.Sample) int {
		return cmp.Or(cmp.Compare(weight(b), weight(a)), cmp.Compare(a.Sandbox, b.Sandbox))
	})
}
