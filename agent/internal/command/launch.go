package command

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/monitor"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/secret"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A launch is a command that has been admitted and has yet to run.
type launch struct {
	*Command
	live       *live
	ctx        context.Context
	runner     Runner
	job        *Job
	secrets    secret.Set
	memoryCost int64
}

// run takes a command from its start to its result.
func (l *launch) run() {
	r := l.registry
	// Callers get a result even if working it out panics.
	result := proto.Result{ID: l.id, Outcome: proto.OutcomeLost, Fault: proto.FaultInfrastructure, LimitsHit: []proto.Limit{}, Message: "the command's result was lost: the agent has a bug"}
	defer func() { l.finish(result) }()
	r.journal.Add(l.record("command started"))
	watch := r.monitor.Begin(l.mark)
	var e evidence
	var err error
	if e.exit, err = l.execute(watch); err != nil {
		if e.refusal = proto.ErrorOf(err); errors.Is(err, proto.CodePIDLimit) {
			e.refusal = r.monitor.ExplainPIDLimit(e.refusal)
		}
	}

	l.mu.Lock()
	close(l.live.exited)
	e.ended, e.sentKill = l.live.ending, l.live.sentKill
	duration := time.Since(l.startedAt)
	l.mu.Unlock()
	if e.ended != nil {
		<-e.ended.done
	}

	var printed proto.Result
	l.output.Ending()
	l.output.Fill(&printed)
	e.report = watch.End(monitor.End{Exit: e.exit.Exit, Interrupted: e.interrupted(), Printed: printed.StdoutBytes + printed.StderrBytes})
	e.outputCut = l.output.Short()
	e.unreached, e.networkFailure = r.network.FailedSince(l.startedAt)
	result = buildResult(&e)
	result.ID, result.Duration = l.id, proto.MillisOf(duration)
	result.StdoutBytes, result.StderrBytes = printed.StdoutBytes, printed.StderrBytes
	if err == nil {
		result.Usage.PeakProcesses = max(1, result.Usage.PeakProcesses)
	}
	logged := result
	l.output.Fill(&logged)
	r.journal.Add(l.resultRecord(logged, l.secrets.WithEnv(e.exit.Env)))
}

// execute starts the job and waits for it. A panic in a runner fails this command alone.
func (l *launch) execute(watch *monitor.Watch) (exit Exit, err error) {
	markAccepted := sync.OnceFunc(func() { close(l.live.accepted) })
	markStarted := sync.OnceFunc(func() {
		close(l.live.started)
		markAccepted()
	})
	defer func() {
		if cause := recover(); cause != nil {
			l.registry.journal.Printf(proto.LevelError, "panic while running command %s: %v\n%s", l.id, cause, debug.Stack())
			err = fmt.Errorf("cannot run the command: the agent has a bug: %v", cause)
		}
		markStarted()
	}()

	// A command may wait for its turn as long as it may then run.
	queued, stopTimeout := false, func() {}
	defer func() { stopTimeout() }()
	l.job.Queued = func() {
		stopTimeout()
		queued, stopTimeout = true, l.startTimeout(", while it waited for its session's earlier command")
		markAccepted()
	}
	if err := l.registry.monitor.Admit(); err != nil {
		return Exit{}, err
	}
	execution, err := l.runner.Start(l.ctx, l.job)
	if err != nil {
		return Exit{}, err
	}
	l.mu.Lock()
	l.live.execution, l.pid = execution, execution.PID()
	if queued {
		l.startedAt = time.Now()
	}
	l.mu.Unlock()
	if queued {
		watch.Reset()
	}
	stopTimeout()
	stopTimeout = l.startTimeout("")
	markStarted()
	return execution.Wait(), nil
}

// startTimeout ends the command once its time is up, if it has a timeout. Detail is added to the message.
func (l *launch) startTimeout(detail string) (stop func()) {
	timeout := l.job.Request.Timeout.Duration()
	if timeout == 0 {
		return func() {}
	}
	return l.registry.monitor.AfterUnpaused(timeout, func(paused time.Duration) {
		message := "the command timed out after " + human.Duration(timeout) + detail
		if paused > 0 {
			message += ", not counting about " + human.Duration(paused.Round(time.Second)) + " for which the sandbox was paused"
		}
		l.end(ending{outcome: proto.OutcomeTimedOut, message: message}, DefaultGrace)
	})
}

func (l *launch) finish(result proto.Result) {
	l.mu.Lock()
	l.result, l.Command.live = result, nil
	l.mu.Unlock()
	l.live.cancelStart()
	l.registry.noteEnded(l.Command, l.memoryCost)
	close(l.done)
	l.output.Close()
}
