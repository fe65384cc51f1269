package cli

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func (a *app) historyCommand() *cobra.Command {
	var q proto.TimelineQuery
	var export string
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List the calls made on a sandbox",
		Long: `List the calls made on a sandbox, oldest first, even if it has crashed or was
removed. A call is recorded before it is forwarded, so the one that ended the
sandbox is there, as lost. -o json adds each request and its capped response.`,
		Example: `  bulkhead history box --kind exec --since 30m
  bulkhead history box --last 1 -o json
  bulkhead history box --export box.jsonl --with-secrets`,
		Args:              takes("NAME"),
		ValidArgsFunction: a.completeSandbox,
		RunE: a.runOnSandbox(func(ctx context.Context, box *client.Sandbox, _ []string) error {
			if export != "" {
				content, err := box.ExportHistory(ctx, q)
				if err != nil {
					return err
				}
				defer content.Close()
				return a.save(box, "the history", export, content)
			}
			calls, err := box.History(ctx, q)
			if err != nil {
				return err
			}
			return a.print(calls, func() error { return a.showCalls(calls) })
		}),
	}
	timelineFlags(cmd, &q, "lifecycle, exec, command, session, file, port or inspect")
	cmd.Flags().BoolVar(&q.WithSecrets, "with-secrets", false, "leave environment values unmasked")
	cmd.Flags().StringVar(&export, "export", "", "write it to this `file`, or - for stdout, in the form that replay reads")
	return cmd
}

func (a *app) showCalls(calls []proto.Call) error {
	t := a.table("SEQ", "TIME", "CALLER", "KIND", "RESULT", "DURATION", "CALL")
	for _, call := range calls {
		t.row(call.Seq, clock(call.Time), call.Caller, call.Kind, callResult(call), human.Duration(call.Duration.Duration()), human.Cut(call.Summary, textWidth))
	}
	return t.flush()
}

func callResult(call proto.Call) styled {
	switch {
	case call.State == proto.CallLost:
		return red.of(string(call.State))
	case call.Result != nil:
		result := ending(call.Result)
		for _, limit := range call.Result.LimitsHit {
			if limit != proto.LimitMemory || call.Result.Outcome != proto.OutcomeOOMKilled {
				result = red.of(result.text + " +" + string(limit))
			}
		}
		return result
	case call.Error != nil:
		return red.of(string(call.Error.Code))
	case call.State == proto.CallPending:
		return yellow.of(string(call.State))
	case call.Status == http.StatusAccepted:
		return plain.of("accepted")
	}
	return plain.of("ok")
}
