package command

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/render"
)

func (v Verbs) commandSendCommand() *cobra.Command {
	var noNewline, closeStdin bool
	cmd := &cobra.Command{
		Use:   "send NAME ID [TEXT]",
		Short: "Write to the stdin of a command that was started with -i",
		Long:  "Send TEXT and a newline to a command. With - for TEXT, or with neither TEXT nor --close, send stdin byte for byte.",
		Example: `  bulkhead command send box repl 'print(6 * 7)'
  bulkhead command send box loader - --close < rows.csv
  bulkhead command send box repl --close`,
		Args:              cmdline.Takes("NAME", "ID", "[TEXT]"),
		ValidArgsFunction: v.CompleteSandboxAndCommand,
		RunE: func(cmd *cobra.Command, args []string) error {
			var input io.Reader
			switch {
			case len(args) == 2 && closeStdin:
				input = strings.NewReader("")
			case len(args) == 2 || args[2] == app.StandardStream:
				input = v.Stdin
			case noNewline:
				input = strings.NewReader(args[2])
			default:
				input = strings.NewReader(args[2] + "\n")
			}
			// Signals are not caught, so that Ctrl-C ends a read of stdin.
			return v.Connect(cmd.Context(), func(ctx context.Context, c *client.Client, _ []string) error {
				sent, err := send(ctx, c.Sandbox(args[0]), args[1], input, closeStdin)
				if err != nil {
					return app.WithListHint(err, args[0])
				}
				return v.PrintQuietly(sent)
			}, args)
		},
	}
	cmd.Flags().BoolVarP(&noNewline, "no-newline", "n", false, "add no newline to TEXT")
	cmd.Flags().BoolVar(&closeStdin, "close", false, "end the command's input afterwards")
	return cmd
}

func send(ctx context.Context, box *client.Sandbox, id string, input io.Reader, closeStdin bool) (render.SentInput, error) {
	sent := render.SentInput{ID: id}
	buffer := make([]byte, proto.MaxFrame)
	for ended := false; !ended; {
		n, err := input.Read(buffer)
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return sent, cmdline.LocalError("cannot read stdin: %w", err)
		}
		req := proto.InputRequest{Data: base64.StdEncoding.EncodeToString(buffer[:n]), Encoding: proto.EncodingBase64, Close: ended && closeStdin}
		if n > 0 || req.Close {
			if err := box.SendInput(ctx, id, req); err != nil {
				return sent, err
			}
		}
		sent.Sent, sent.Closed = sent.Sent+int64(n), req.Close
	}
	return sent, nil
}
