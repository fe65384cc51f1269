package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	// textWidth is how much of a command's text a table shows. -o json has the rest.
	textWidth = 100
	// maxIndent keeps a chain of thousands of forks readable.
	maxIndent = 12
)

func (a *app) psCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ps NAME",
		Short: "Show a sandbox's processes, and the command that each belongs to",
		Long: `Show a sandbox's processes as a tree. It starts none, so it works in a sandbox that
is out of memory or PIDs. Give a COMMAND ID to "bulkhead kill" to free them.`,
		Example:           "  bulkhead ps box",
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			processes, err := box.Processes(ctx)
			if err != nil {
				return err
			}
			return a.print(processes, func() error {
				t := a.table("PID", "UID", "STATE", "THREADS", "MEMORY", "CPU", "COMMAND ID", "PROCESS")
				walkTree(processes, func(p proto.Process, depth int) {
					t.row(p.PID, p.UID, p.State, p.Threads, human.Size(p.Memory), human.Duration(p.CPU.Duration()), p.CommandID,
						strings.Repeat("  ", min(depth, maxIndent))+human.Cut(p.Args, textWidth))
				})
				return t.flush()
			})
		}),
	}
}

// walkTree visits each process once, after its parent. The list is no snapshot, so
// a parent may be absent, or a reused PID may make a loop.
func walkTree(processes []proto.Process, visit func(p proto.Process, depth int)) {
	processes = slices.SortedFunc(slices.Values(processes), func(p, q proto.Process) int { return cmp.Compare(p.PID, q.PID) })
	children, unseen := map[int][]proto.Process{}, map[int]bool{}
	for _, p := range processes {
		children[p.PPID] = append(children[p.PPID], p)
		unseen[p.PID] = true
	}
	var walk func(proto.Process, int)
	walk = func(p proto.Process, depth int) {
		if !unseen[p.PID] {
			return
		}
		unseen[p.PID] = false
		visit(p, depth)
		for _, child := range children[p.PID] {
			walk(child, depth+1)
		}
	}
	for _, p := range processes {
		if _, listed := unseen[p.PPID]; !listed {
			walk(p, 0)
		}
	}
	for _, p := range processes {
		walk(p, 0)
	}
}
