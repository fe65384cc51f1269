package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) topCommand() *cobra.Command {
	var once bool
	order, interval := "cpu", 2*time.Second
	cmd := &cobra.Command{
		Use:   "top",
		Short: "Show what each running sandbox uses",
		Long: `Show what each running sandbox uses. On a terminal the table is kept up to date
until Ctrl-C. Anywhere else, and with -o json, it is printed once.`,
		Example:           "  bulkhead top --sort memory",
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.run(func(ctx context.Context, c *client.Client, _ []string) error {
			fd, live := terminalOf(a.stdout)
			live = live && !once && !a.json()
			for {
				samples, err := c.Top(ctx)
				if err != nil {
					return err
				}
				sortSamples(samples, order)
				if !live {
					return a.print(samples, func() error { return a.showUse(samples, len(samples)) })
				}
				_, height, _ := term.GetSize(fd) // zero where it is not known
				fmt.Fprint(a.stdout, "\x1b[H\x1b[J")
				if err := a.showUse(samples, max(cmp.Or(height, 24)-3, 1)); err != nil {
					return err
				}
				select {
				case <-ctx.Done():
					return nil
				case <-time.After(max(interval, 200*time.Millisecond)):
				}
			}
		}),
	}
	choiceVar(cmd, &order, "sort", "what to sort by (default cpu)", "cpu", "memory", "pids", "disk", "name")
	cmd.Flags().Var(durationValue(&interval), "interval", "the time between updates (default 2s)")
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

func (a *app) showUse(samples []proto.Sample, rows int) error {
	t := a.table("NAME", "CPU", "MEMORY", "PIDS", "DISK", "OOM KILLS", "REFUSED FORKS")
	for _, s := range samples[:min(rows, len(samples))] {
		t.row(s.Sandbox, fmt.Sprintf("%.1f%%", s.CPUPercent), useText(s.Memory, s.MemoryLimit, human.Size),
			useText(s.PIDs, s.PIDLimit, count), useText(s.Disk, s.DiskLimit, human.Size), s.OOMKills, s.RefusedForks)
	}
	if err := t.flush(); err != nil || rows >= len(samples) {
		return err
	}
	return a.say("and %d more", len(samples)-rows)
}

// useText writes a figure beside its limit, and stands out near it.
func useText(used, limit int64, write func(int64) string) styled {
	switch {
	case limit == 0 && used == 0:
		return plain.of("")
	case limit == 0:
		return plain.of(write(used))
	case float64(used) >= 0.9*float64(limit):
		return red.of(write(used) + " / " + write(limit))
	}
	return plain.of(write(used) + " / " + write(limit))
}
