package command

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/journal"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/network"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/output"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/internal/digest"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Config is what a registry is built on.
type Config struct {
	Spawner *process.Spawner
	Monitor *monitor.Monitor
	// Labels is the table that the monitor was given.
	Labels  *monitor.Labels
	Journal *journal.Journal
	Memory  memory.Size
	Network *network.Gateway
	// Token is kept out of the logs.
	Token string
}

// A Registry runs commands and remembers them. Its methods are the native calls on
// commands, but for one thing: a Result's output is always the bytes as they were
// written, and its Encoding only says how the caller wants them sent.
type Registry struct {
	spawner *process.Spawner
	tree    *process.Tree
	monitor *monitor.Monitor
	journal *journal.Journal
	network *network.Gateway
	memory  *memory.Budget
	budget  *memory.Share
	secrets secret.Set
	labels  *monitor.Labels

	mu       sync.Mutex
	byID     map[string]*Command
	byMark   map[process.Mark]*Command
	running  map[*Command]struct{}
	ended    endedCommands
	main     *Command
	stopping bool
}

// NewRegistry returns an empty registry.
func NewRegistry(config Config) *Registry {
	r := &Registry{
		spawner: config.Spawner, tree: config.Spawner.Tree, monitor: config.Monitor, labels: config.Labels, journal: config.Journal,
		network: config.Network, secrets: secret.Set{}.With(config.Token),
		byID: map[string]*Command{}, byMark: map[process.Mark]*Command{}, running: map[*Command]struct{}{},
	}
	r.memory = memory.NewBudget(config.Memory, r.reclaim)
	r.budget = r.memory.Output
	return r
}

// Budget bounds what is held for commands, and for those who read their output.
func (r *Registry) Budget() *memory.Share { return r.budget }

// Memory is the whole budget, of which ended commands' output is the part that gives way.
func (r *Registry) Memory() *memory.Budget { return r.memory }

type requestIDKey struct{}

// WithRequestID ties the commands that are started under ctx to a request, in the log.
func WithRequestID(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDKey{}, id)
}

// prepare checks a request and builds its command.
func (r *Registry) prepare(ctx context.Context, req proto.ExecRequest, sessions Runner) (*launch, error) {
	if err := check(&req, max(r.memory.Size()/2, allowedOutputCap)); err != nil {
		return nil, err
	}
	stdin, err := decode(req.Stdin, req.Encoding)
	if err != nil {
		return nil, err
	}
	l := &launch{runner: forker{spawner: r.spawner}, secrets: r.secrets.WithEnv(req.Env), memoryCost: memoryCost(&req)}
	if req.Session != "" {
		if l.runner = sessions; l.runner == nil {
			return nil, proto.CodeUnsupported.Errorf("cannot run a command in a session: this agent has none")
		}
	}
	if req.ID == "" {
		req.ID = ident.New("cmd")
	}
	l.live = &live{accepted: make(chan struct{}), started: make(chan struct{}), exited: make(chan struct{})}
	if !req.NoRecord && l.memoryCost+int64(len(req.Cwd)) <= maxInvocation {
		l.live.invocation = &proto.Invocation{Argv: req.Argv, Script: req.Script, Cwd: req.Cwd, Env: req.Env}
	}
	l.ctx, l.live.cancelStart = context.WithCancel(context.Background())
	l.Command = &Command{
		registry: r, id: req.ID, text: human.CommandText(&req), session: req.Session, tag: req.Tag, terminal: req.Terminal != nil,
		encoding: req.Encoding, noRecord: req.NoRecord, digest: digest.Of(&req), mark: process.NewMark(), startedAt: time.Now(),
		output: output.NewLog(cmp.Or(req.MaxOutput, proto.DefaultMaxOutput), r.budget), done: make(chan struct{}), live: l.live,
	}
	l.requestID, _ = ctx.Value(requestIDKey{}).(string)
	l.label = monitor.Label{ID: l.id, Text: l.secrets.MaskShortened(l.text), Private: req.NoRecord || len(req.Env) > 0 || req.Session != ""}
	req.Stdin = ""
	l.job = &Job{ID: l.id, Request: &req, Stdin: stdin, Mark: l.mark, Output: l.output}
	return l, nil
}

// admit registers l's command, or returns the one that had its id first. Either is held.
func (r *Registry) admit(l *launch) (*Command, error) {
	if !r.budget.Take(l.memoryCost) {
		return nil, proto.CodeBusy.Errorf("cannot run the command: running commands and calls hold all the memory that the agent allows itself, %s of it for input and output", human.Size(r.budget.Used())).
			WithHint("wait for some to end, or kill some")
	}
	fits := r.memory.Commands.Take(memory.CommandSize)
	c, err := r.register(l, fits)
	if c != l.Command && fits {
		r.memory.Commands.Return(memory.CommandSize)
	}
	if c != l.Command {
		r.budget.Return(l.memoryCost)
	}
	return c, err
}

func (r *Registry) register(l *launch, fits bool) (*Command, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := r.byID[l.id]
	switch {
	case first != nil && first.digest != l.digest:
		return nil, proto.CodeCommandConflict.Errorf("cannot run the command: its id %s is that of another, %.100q", l.id, first.label.Text).
			WithHint("give each command an id of its own, and repeat one only to retry")
	case first != nil:
		r.hold(first)
		return first, nil
	case r.stopping:
		return nil, proto.CodeAgentStopping.Errorf("cannot run the command: the sandbox is stopping").WithHint("start it again")
	case !fits:
		return nil, proto.CodeBusy.Errorf("cannot run the command: %d are running or queued already, which is the most that this sandbox has memory for", len(r.running)).
			WithHint("wait for some to end, or kill some")
	}
	r.byID[l.id], r.byMark[l.mark], r.running[l.Command] = l.Command, l.Command, struct{}{}
	r.labels.Set(l.mark, l.label)
	r.hold(l.Command)
	return l.Command, nil
}

// Exec runs a command, which outlives ctx, and returns it, held, with its result.
// Sessions runs it if it names a session, here and in Start and Detach.
// Release it once the result is sent: until then its output counts against the budget.
func (r *Registry) Exec(ctx context.Context, req proto.ExecRequest, sessions Runner) (*Command, *proto.Result, error) {
	encoding := cmp.Or(req.Encoding, proto.EncodingText) // so that req, and its stdin, need not be kept
	l, err := r.prepare(ctx, req, sessions)
	if err != nil {
		return nil, nil, err
	}
	c, err := r.admit(l)
	if err != nil {
		return nil, nil, err
	}
	if c == l.Command {
		l.run()
	}
	if err := await(ctx, c.done); err != nil {
		r.Release(c, false)
		return nil, nil, err
	}
	return c, c.fullResult(encoding), nil
}

// Start runs a command in the background, and returns it, held, once it is queued,
// is running or has failed to start. With paced set, it also returns a reader of its
// output from the first byte, which paces the command if this call started it.
func (r *Registry) Start(ctx context.Context, req proto.ExecRequest, sessions Runner, paced bool) (*Command, *output.Reader, error) {
	l, err := r.prepare(ctx, req, sessions)
	if err != nil {
		return nil, nil, err
	}
	return r.start(l, paced)
}

func (r *Registry) start(l *launch, paced bool) (*Command, *output.Reader, error) {
	c, err := r.admit(l)
	if err != nil {
		return nil, nil, err
	}
	reader := c.output.Reader(0, 0)
	if c == l.Command {
		if paced {
			reader = c.output.Pacer()
		}
		background.Go(l.run)
	}
	c.mu.Lock()
	state := c.live
	c.mu.Unlock()
	if state != nil {
		if <-state.accepted; isClosed(state.started) && state.execution == nil {
			<-c.done
		}
	}
	return c, reader, nil
}

// Detach starts a command and does not wait for it.
func (r *Registry) Detach(ctx context.Context, req proto.ExecRequest, sessions Runner) (*proto.Command, error) {
	c, _, err := r.Start(ctx, req, sessions, false)
	if err != nil {
		return nil, err
	}
	defer r.Release(c, false)
	return c.Describe(), nil
}

// Hold returns a command, whose record and output are kept until it is released.
func (r *Registry) Hold(id string) (*Command, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.byID[id]
	if c == nil {
		return nil, proto.CodeCommandNotFound.Errorf("cannot find command %.140q: it never ran here, ended long ago or ran before the sandbox last started", id).
			WithHint("list the sandbox's commands, or look in its history")
	}
	r.hold(c)
	return c, nil
}

// Command returns a command once it has ended, or as it stands when the wait is up.
func (r *Registry) Command(ctx context.Context, id string, q proto.CommandQuery) (*proto.Command, error) {
	if err := CheckEncoding(q.Encoding); err != nil {
		return nil, err
	}
	c, err := r.Hold(id)
	if err != nil {
		return nil, err
	}
	if q.Wait > 0 {
		waiting, cancel := context.WithTimeout(ctx, q.Wait.Duration())
		defer cancel()
		_ = await(waiting, c.done) // the reply says how far it has come
	}
	described := c.Describe()
	if described.Result != nil {
		described.Result = c.fullResult(q.Encoding)
	}
	r.Release(c, described.Result != nil)
	return described, nil
}

// Commands lists the commands that are remembered, oldest first.
func (r *Registry) Commands() []*proto.Command { return slices.Collect(r.Find(proto.CommandFilter{})) }

// Find yields the commands that match one at a time, so that a slow reader does not hold a copy of them all.
func (r *Registry) Find(filter proto.CommandFilter) iter.Seq[*proto.Command] {
	r.mu.Lock()
	candidates := maps.Values(r.byID)
	if filter.Running {
		candidates = maps.Keys(r.running)
	}
	all := slices.Collect(candidates)
	r.mu.Unlock()
	slices.SortFunc(all, func(a, b *Command) int { return cmp.Compare(a.mark, b.mark) })
	return func(yield func(*proto.Command) bool) {
		for _, c := range all {
			described := c.Describe()
			if filter.Invocation {
				described.Invocation = c.invocation()
			}
			if filter.Matches(described) && !yield(described) {
				return
			}
		}
	}
}

// with runs call on a command, and returns the command as it then stands.
func (r *Registry) with(id string, call func(*Command) error) (*proto.Command, error) {
	c, err := r.Hold(id)
	if err != nil {
		return nil, err
	}
	defer r.Release(c, false)
	if err := call(c); err != nil {
		return nil, err
	}
	return c.Describe(), nil
}

// Kill is [Command.Kill] by id.
func (r *Registry) Kill(id string, req proto.KillRequest) (*proto.Command, error) {
	c, err := r.Hold(id)
	if err != nil {
		return nil, err
	}
	defer r.Release(c, false)
	return c.Kill(req)
}

// Signal is [Command.Signal] by id.
func (r *Registry) Signal(ctx context.Context, id string, req proto.SignalRequest) (*proto.Command, error) {
	signal, err := ParseSignal(req.Signal)
	if err != nil {
		return nil, err
	}
	return r.with(id, func(c *Command) error { return c.Signal(ctx, signal) })
}

// Resize is [Command.Resize] by id.
func (r *Registry) Resize(ctx context.Context, id string, size proto.WindowSize) error {
	_, err := r.with(id, func(c *Command) error { return c.Resize(ctx, size) })
	return err
}

// SendInput writes to a command's input. It waits while the command does not read.
func (r *Registry) SendInput(ctx context.Context, id string, req proto.InputRequest) error {
	data, err := decode(req.Data, req.Encoding)
	if err != nil {
		return err
	}
	size := 2 * int64(len(data))
	if !r.budget.Take(size) {
		return proto.CodeBusy.Errorf("cannot send input: the agent holds too much already").WithHint("send it in smaller parts, or on a stream")
	}
	defer r.budget.Return(size)
	_, err = r.with(id, func(c *Command) error {
		input, err := c.Input(ctx)
		if err == nil {
			err = input.Write(ctx, data)
		}
		if err == nil && req.Close {
			err = input.Close(ctx)
		}
		return err
	})
	return err
}

// Running counts the commands that run, or whose descendants do, other than the main command.
func (r *Registry) Running() int {
	alive := r.monitor.Alive()
	r.mu.Lock()
	defer r.mu.Unlock()
	busy := maps.Clone(r.running)
	for _, mark := range alive {
		if c := r.byMark[mark]; c != nil {
			busy[c] = struct{}{}
		}
	}
	delete(busy, r.main)
	return len(busy)
}
