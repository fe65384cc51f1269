package calls

import (
	"cmp"
	"context"
	"iter"

	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

// Health probes the sandbox's agent.
func (b *Sandbox) Health(ctx context.Context) (*proto.AgentHealth, error) {
	return do(ctx, b, request{route: proto.RouteHealth}, func(c *call) (*proto.AgentHealth, error) {
		return ask(ctx, c, c.forAgent(0, agentconn.ObjectLimit), agentconn.CheckHealth)
	})
}

// Resources returns the sandbox's figures.
func (b *Sandbox) Resources(ctx context.Context) (*proto.Resources, error) {
	return do(ctx, b, request{route: proto.RouteResources}, func(c *call) (*proto.Resources, error) {
		return ask(ctx, c, c.forAgent(0, agentconn.ObjectLimit), agentconn.CheckResources)
	})
}

// Processes lists the sandbox's processes.
func (b *Sandbox) Processes(ctx context.Context) ([]proto.Process, error) {
	return do(ctx, b, request{route: proto.RouteProcesses}, func(c *call) ([]proto.Process, error) {
		c.private = true // The arguments may be those of a command that is not to be recorded.
		processes, err := askList(ctx, c, agentconn.CheckProcess)
		secrets, secretsErr := b.hiddenFromCaller()
		history.MaskProcesses(secrets, processes)
		return processes, cmp.Or(err, secretsErr)
	})
}

// Journal opens the agent's own log, and passes its records to read. They are masked as the supervisor's logs are.
func (b *Sandbox) Journal(ctx context.Context, q proto.JournalQuery, read func(iter.Seq2[*proto.LogRecord, error]) error) error {
	return doWithoutReply(ctx, b, request{route: proto.RouteJournal, query: q}, func(c *call) error {
		journal, err := c.open(ctx, c.forAgent(0, 0))
		if err != nil {
			return err
		}
		defer journal.Close()
		if q.Follow {
			journal.AllowSilence()
		}
		var mask history.LogMask
		return read(func(yield func(*proto.LogRecord, error) bool) {
			for record, err := range agentconn.Lines(journal, agentconn.CheckRecord) {
				secrets, secretsErr := b.secrets()
				if err = cmp.Or(err, secretsErr); err == nil {
					mask.Apply(secrets, record)
				}
				if !yield(record, err) {
					return
				}
			}
		})
	})
}

// secrets are the environment values that the sandbox has been given.
func (b *Sandbox) secrets() (secret.Set, error) {
	spec, err := b.sandboxes.Spec(b.id.ID)
	if err != nil {
		return secret.Set{}, err
	}
	return b.history.Secrets(b.id.ID, spec.Env)
}

// hiddenFromCaller is what must be masked in an agent's replies. A caller with full access sees them as they are.
func (b *Sandbox) hiddenFromCaller() (secret.Set, error) {
	if !b.caller.ReadOnly {
		return secret.Set{}, nil
	}
	return b.secrets()
}
