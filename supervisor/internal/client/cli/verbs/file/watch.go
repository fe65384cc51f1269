package file

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

const (
	// watchPoll is the longest that one request waits. A watch whose CLI was killed ends after watchIdle.
	watchPoll = time.Minute
	watchIdle = 10 * time.Minute
	// closeTimeout is how long Ctrl-C waits for the watch to be closed.
	closeTimeout = 2 * time.Second
)

func (v Verbs) fileWatchCommand() *cobra.Command {
	var dir proto.FileQuery
	q := proto.WatchQuery{IdleTimeout: proto.MillisOf(watchIdle)}
	cmd := v.fileVerb(&cobra.Command{
		Use:   "watch NAME [PATH]",
		Short: "Print the changes in a directory, until Ctrl-C",
		Long: `Print a line for each file that is created, written, changed, moved or removed in a
directory. "overflowed" stands for changes that came faster than they were read.`,
		Example: "  bulkhead file watch box src --recursive\n  bulkhead file watch box /tmp --details -o json",
	}, &dir, func(ctx context.Context, box *client.Sandbox) error {
		q.Path, q.User = dir.Path, dir.User
		watch, err := box.CreateWatch(ctx, q)
		if err != nil {
			return err
		}
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
			defer cancel()
			_ = box.CloseWatch(ctx, watch.ID) // Otherwise it ends once it has been idle.
		}()
		v.Notef("watching %s", watch.Path)
		return v.followWatch(ctx, box, watch.ID)
	})
	cmd.Flags().BoolVarP(&q.Recursive, "recursive", "r", false, "watch the directories below too")
	cmd.Flags().BoolVar(&q.Details, "details", false, "with -o json, describe each event's file")
	return cmd
}

func (v Verbs) followWatch(ctx context.Context, box *client.Sandbox, id string) error {
	for {
		events, err := box.ReadWatch(ctx, id, proto.WaitQuery{Wait: proto.MillisOf(watchPoll)})
		for i := 0; i < len(events) && err == nil; i++ {
			if v.JSON() {
				err = v.PrintJSONLine(events[i])
			} else {
				err = v.ShowFileEvent(&events[i])
			}
		}
		if err != nil {
			return err
		}
	}
}
