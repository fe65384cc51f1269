// Package inbox is the one way in to a sandbox's loop. Callers put operations and tasks in a
// sandbox's [Inbox], and the loop takes them one at a time, in the order in which they came.
package inbox

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/wait"
)

// An Inbox holds the requests of one sandbox. Submit, Do and Wake are for any goroutine,
// and the other methods are for the sandbox's loop.
type Inbox struct {
	registry *Registry
	name     string
	wake     wait.Signal

	// submitting is held while a request is stored and queued, so that both have the same order.
	submitting sync.Mutex

	mu       sync.Mutex
	requests []*Request
	// refusal is set once the inbox is closed.
	refusal func(verb string) *proto.Error
	// interrupt is called with the kind of each new operation.
	interrupt func(proto.OperationKind)

	// worker is the registry's pool whose token the first request holds.
	worker chan struct{}
	// unsaved holds the changes to operations that are not in the store yet.
	unsaved []change
}

type change struct {
	request   *Request
	operation Operation
}

// New returns the empty inbox of the sandbox with a name.
func (g *Registry) New(name string) *Inbox {
	return &Inbox{registry: g, name: name, wake: wait.NewSignal()}
}

// Wake ends the loop's present or next [Inbox.Wait].
func (in *Inbox) Wake() { in.wake.Raise() }

// Submit stores an operation and then queues it. A create comes with its sandbox's first row.
// A second delete returns the first.
func (in *Inbox) Submit(ctx context.Context, op Operation, sandbox *store.SandboxRow) (proto.Operation, error) {
	in.submitting.Lock()
	defer in.submitting.Unlock()
	if deletion := in.Deletion(); deletion != nil && op.Kind == proto.OpDelete {
		return deletion.Operation().Public(), nil
	}
	r := newRequest(op, nil)
	if err := in.refuse(string(op.Kind)); err != nil {
		return proto.Operation{}, err
	}
	if err := in.registry.add(r); err != nil {
		return proto.Operation{}, err
	}
	// A stop or delete is how a user frees a full disk, so it must not need the store.
	if err := in.registry.db.Save(ctx, sandbox, op.row()); err != nil {
		if !op.takesDown() {
			in.registry.remove(op.ID)
			return proto.Operation{}, err
		}
		op = op.Unsaved(err)
	}
	in.push(r)
	return op.Operation, nil
}

// Resume queues an operation that was loaded from the store.
func (in *Inbox) Resume(op Operation) {
	r := newRequest(op, nil)
	r.ResumedAt = time.Now()
	_ = in.registry.add(r) // A resumed operation is never refused.
	in.push(r)
}

// Do queues a task and returns its result. Once the task has started, ctx no longer affects it.
func (in *Inbox) Do(ctx context.Context, task Task) error {
	r := newRequest(Operation{}, &task)
	in.submitting.Lock()
	err := in.refuse(task.Verb)
	if err == nil {
		in.push(r)
	}
	in.submitting.Unlock()
	if err != nil {
		return err
	}
	select {
	case <-r.done:
	case <-ctx.Done():
		if r.Claim() {
			return context.Cause(ctx)
		}
		<-r.done
	}
	return r.err
}

func (in *Inbox) refuse(verb string) *proto.Error {
	if in.Deletion() != nil {
		return plan.Status{State: proto.StateDeleting}.Refusal(verb, in.name)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.refusal != nil {
		return in.refusal(verb)
	}
	return nil
}

func (in *Inbox) push(r *Request) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.requests = append(in.requests, r)
	if in.interrupt != nil {
		in.interrupt(r.Operation().Kind)
	}
	in.Wake()
}

// First returns the request whose turn it is, or nil.
func (in *Inbox) First() *Request {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.requests) == 0 {
		return nil
	}
	return in.requests[0]
}

// Deletion returns the delete that is queued, or nil. It is always the last request.
func (in *Inbox) Deletion() *Request {
	in.mu.Lock()
	defer in.mu.Unlock()
	if n := len(in.requests); n > 0 && in.requests[n-1].Operation().Kind == proto.OpDelete {
		return in.requests[n-1]
	}
	return nil
}

// Holds reports whether an operation of a kind is queued.
func (in *Inbox) Holds(kind proto.OperationKind) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(in.requests, func(r *Request) bool { return r.Operation().Kind == kind })
}

// Operations returns the operations that are queued, with a zero one for each task. It is for any goroutine.
func (in *Inbox) Operations() (operations []Operation) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, r := range in.requests {
		operations = append(operations, r.Operation())
	}
	return operations
}

// Interruptible returns a context that ends, with CodeSuperseded, once an operation of one of the kinds is queued.
func (in *Inbox) Interruptible(ctx context.Context, kinds ...proto.OperationKind) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.interrupt = func(kind proto.OperationKind) {
		if slices.Contains(kinds, kind) {
			cancel(proto.CodeSuperseded.Errorf("a %s of %s interrupted it", kind, in.name))
		}
	}
	for _, r := range in.requests {
		in.interrupt(r.Operation().Kind)
	}
	return ctx, func() { cancel(nil) }
}

// Report sets the progress of the running operation, if there is one.
func (in *Inbox) Report(progress string) {
	if r := in.First(); r != nil && r.Operation().State == proto.OpRunning {
		op := r.Operation()
		op.Progress = progress
		r.Show(op)
	}
}

// workerWanted returns the pool that the first request needs a token from, or nil.
func (in *Inbox) workerWanted() chan struct{} {
	switch r := in.First(); {
	case r == nil || r.Task != nil || in.worker != nil:
		return nil
	case r.Operation().takesDown():
		return in.registry.down
	}
	return in.registry.up
}

// TakeWorker reports whether the first request has a worker, and takes one if one is free.
func (in *Inbox) TakeWorker() bool {
	pool := in.workerWanted()
	select {
	case pool <- struct{}{}:
		in.worker = pool
	default:
	}
	return in.worker != nil
}

// HasWorker reports whether an operation holds a worker.
func (in *Inbox) HasWorker() bool { return in.worker != nil }

// Wait blocks until the inbox is woken, the first request gets a worker, or a time that is
// not zero comes. It reports whether one of the last two happened. A request that is not ready takes no worker.
func (in *Inbox) Wait(ctx context.Context, until time.Time, ready bool) (waited bool) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	var pool chan struct{}
	if ready {
		pool = in.workerWanted()
	}
	select {
	case <-ctx.Done():
	case <-in.wake:
	case <-alarm:
		return true
	case pool <- struct{}{}:
		in.worker = pool
		return true
	}
	return false
}

// Stage has the next [Inbox.Save] write op as the new state of r.
func (in *Inbox) Stage(r *Request, op Operation) { in.unsaved = append(in.unsaved, change{r, op}) }

// Save writes the staged operations and the sandbox's row, which may be nil, in one transaction.
func (in *Inbox) Save(ctx context.Context, sandbox *store.SandboxRow) error {
	if sandbox == nil && len(in.unsaved) == 0 {
		return nil
	}
	var rows []store.OperationRow
	for _, c := range in.unsaved {
		rows = append(rows, c.operation.row())
	}
	if err := in.registry.db.Save(ctx, sandbox, rows...); err != nil {
		return err
	}
	for _, c := range in.unsaved {
		if c.request.Operation().State.Ended() {
			in.registry.remove(c.operation.ID)
		}
	}
	in.unsaved = nil
	return nil
}

// Finish removes the first request and wakes those who wait for it. err is the result of a task.
func (in *Inbox) Finish(err error) {
	if in.worker != nil {
		<-in.worker
		in.worker = nil
	}
	in.mu.Lock()
	r := in.requests[0]
	in.requests = slices.Delete(in.requests, 0, 1)
	in.mu.Unlock()
	if len(in.unsaved) == 0 {
		in.registry.remove(r.Operation().ID)
	}
	r.err = err
	close(r.done)
}

// Close makes the inbox refuse new requests. Those that it holds still have to be finished.
func (in *Inbox) Close(refusal func(verb string) *proto.Error) {
	in.submitting.Lock()
	defer in.submitting.Unlock()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.refusal = refusal
}
