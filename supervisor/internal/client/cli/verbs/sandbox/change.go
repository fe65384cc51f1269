package sandbox

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/app"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/client/cli/cmdline"
)

// A change is an operation that a verb asks for, on each sandbox that it is given.
type change struct {
	kind proto.OperationKind
	// done is the word that reports its success, such as "Stopped".
	done   string
	submit func(*client.Sandbox, context.Context, ...client.OperationOption) (*proto.Operation, error)
	noWait bool
	// confirm, if set, may refuse the change. It gets the sandboxes in words.
	confirm func(ctx context.Context, which string) error
}

func (ch *change) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&ch.noWait, "no-wait", false, "print the operation's id and return at once")
}

func (ch *change) ask(ctx context.Context, which string) error {
	if ch.confirm == nil {
		return nil
	}
	return ch.confirm(ctx, which)
}

// An attempt is a change to one sandbox. It has no operation if it was refused.
type attempt struct {
	op  *proto.Operation
	err error
}

// apply changes sandboxes by name. With -o json, one name gives an object and several give an array.
func (v Verbs) apply(ctx context.Context, c *client.Client, ch *change, names []string) error {
	attempts, err := v.attemptAll(ctx, c, ch, names)
	switch {
	case err != nil:
		return err
	case len(names) > 1:
		return v.showAttempts(ch, names, attempts)
	case attempts[0].err != nil:
		return attempts[0].err
	}
	return v.Print(attempts[0].op, func() error { return v.showChange(ch, attempts[0].op) })
}

// attemptAll asks for all the operations before it waits for any, so that they run together.
func (v Verbs) attemptAll(ctx context.Context, c *client.Client, ch *change, names []string) ([]attempt, error) {
	attempts := make([]attempt, len(names))
	finished := 0
	waitUpTo := func(end int) {
		for ; finished < end; finished++ {
			v.waitFor(ctx, c, ch, &attempts[finished])
		}
	}
	for i, name := range names {
		op, err := ch.submit(c.Sandbox(name), ctx, client.NoWait())
		if errors.Is(err, proto.CodeBusy) && finished < i {
			waitUpTo(i) // the queue is full of our own operations
			op, err = ch.submit(c.Sandbox(name), ctx, client.NoWait())
		}
		if errors.Is(err, proto.CodeUnreachable) && i == 0 {
			return nil, err
		}
		attempts[i] = attempt{op, err}
	}
	waitUpTo(len(names))
	if ctx.Err() != nil {
		v.Notef("stopped waiting; what was asked for goes on, and `bulkhead ls` shows how far it is")
		return nil, context.Cause(ctx)
	}
	return attempts, nil
}

func (v Verbs) waitFor(ctx context.Context, c *client.Client, ch *change, at *attempt) {
	if at.err == nil && !ch.noWait {
		at.op, at.err = v.AwaitSuccess(ctx, c, at.op)
	}
}

func (v Verbs) showChange(ch *change, op *proto.Operation) error {
	if ch.noWait {
		return v.Say("%s", op.ID)
	}
	return v.Say("%s %s in %s.", ch.done, op.Sandbox, human.Duration((op.QueueWait + op.Duration).Duration()))
}

func (v Verbs) showAttempts(ch *change, names []string, attempts []attempt) error {
	var status app.ExitStatus
	ops := make([]*proto.Operation, len(attempts))
	for i, at := range attempts {
		refused := proto.Operation{Kind: ch.kind, Sandbox: names[i], State: proto.OpFailed, Error: proto.ErrorOf(at.err), CreatedAt: time.Now().UTC()}
		ops[i] = cmp.Or(at.op, &refused)
		if at.err != nil {
			status = app.ExitFailed
		}
	}
	err := v.Print(ops, func() error {
		for _, op := range ops {
			if op.Error != nil {
				v.ShowError(op.Error)
			} else if err := v.showChange(ch, op); err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or[error](err, status)
}

// changeCommand completes the command of a verb that applies ch to the sandboxes that it names.
func (v Verbs) changeCommand(cmd *cobra.Command, ch *change) *cobra.Command {
	cmd.Args = cmdline.Takes("NAME...")
	cmd.ValidArgsFunction = v.CompleteSandboxes
	cmd.RunE = v.Action(func(ctx context.Context, c *client.Client, names []string) error {
		if err := ch.ask(ctx, strings.Join(names, ", ")); err != nil {
			return err
		}
		return v.apply(ctx, c, ch, names)
	})
	ch.addFlags(cmd)
	return cmd
}
