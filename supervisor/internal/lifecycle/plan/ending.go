package plan

import (
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
)

// exitKilled is the status of a process that got SIGKILL.
const exitKilled = 128 + 9

// explainEnd names the cause of a run's end. engineWasDown says that the observation before this one failed.
func explainEnd(run Run, f Facts, engineWasDown bool) *Outage {
	c := f.find(run.Container)
	var outage Outage
	var end driver.End
	if is(c, driver.Exited) && c.End != nil {
		end = *c.End
		outage.Exit = &proto.Exit{Code: end.ExitCode, At: end.At, Signal: signalName(end.Signal), OOM: end.OOM, Message: end.Message}
	}
	var why *proto.Reason
	switch {
	case run.KillReason != nil:
		why = run.KillReason
	case end.HostRebooted || run.Boot != "" && f.Boot != "" && run.Boot != f.Boot:
		why = reason(proto.ReasonHostReboot, "the host rebooted")
	case c == nil:
		why = reason(proto.ReasonRemovedExternally, "its container was removed from outside Bulkhead")
	case end.EngineRestarted || outage.Exit == nil && engineWasDown:
		why = reason(proto.ReasonEngineRestart, "the container engine restarted")
	case outage.Exit == nil:
		why = reason(proto.ReasonStoppedExternally, "its container was restarted from outside Bulkhead")
	default:
		why = explainExit(end)
	}
	outage.Reason = *why
	return &outage
}

func explainExit(end driver.End) *proto.Reason {
	detail := ""
	if end.Message != "" {
		detail = ": " + end.Message
	}
	switch {
	case end.Preempted:
		return reason(proto.ReasonPreempted, "the cluster took it away%s", detail)
	case end.Unasked && end.ExitCode == 0:
		return reason(proto.ReasonAgentCrashed, "its agent got its stop signal, and not from the engine")
	case end.Stopped || end.ExitCode == 0:
		return reason(proto.ReasonStoppedExternally, "its container was stopped from outside Bulkhead")
	case end.Signal != 0 && end.ExitCode == 128+end.Signal:
		return reason(proto.ReasonKilledExternally, "its container was sent %s from outside Bulkhead", signalName(end.Signal))
	case end.OOM && end.ExitCode == exitKilled:
		return explainOOM(end.OOMSource)
	case end.ExitCode == exitKilled && end.Unasked && end.KillableInside:
		return reason(proto.ReasonAgentCrashed, "its agent was killed, and not by the engine; under this runtime a command can do that")
	case end.ExitCode == exitKilled:
		// Nothing inside a container can kill its PID 1.
		return reason(proto.ReasonKilledExternally, "its agent was killed from outside the sandbox, with SIGKILL")
	case end.ExitCode < 0:
		return reason(proto.ReasonUnknown, "it ended, and the engine does not say how%s", detail)
	}
	return reason(proto.ReasonAgentCrashed, "its agent exited with status %d%s", end.ExitCode, detail)
}

func explainOOM(source driver.OOMSource) *proto.Reason {
	switch source {
	case driver.OOMOfSandbox:
		return reason(proto.ReasonOOM, "it ran out of memory, and the kernel killed its agent")
	case driver.OOMOfHost:
		return reason(proto.ReasonHostOOM, "the host ran out of memory, and the kernel killed its agent")
	default:
		return reason(proto.ReasonOOM, "it ran out of memory, and the kernel killed its agent; the evidence cannot tell whether at its own limit or the host's")
	}
}

// earlyExitError is the error for a run that ended before its agent answered. It quotes the agent's output, if there is any.
func (r *Record) earlyExitError(outage *Outage, agentOutput []string) *proto.Error {
	const mostText = 300
	err := r.startError("it ended before it was ready: %s", outage.Reason.Message)
	if outage.Reason.Code != proto.ReasonAgentCrashed {
		return err
	}
	for _, line := range agentOutput {
		line = human.Cut(line, mostText)
		if cause, ok := strings.CutPrefix(line, "bulkhead-agent: "); ok {
			err = r.startError("%s", cause)
		} else if strings.HasPrefix(line, "fatal error: ") || strings.HasPrefix(line, "panic: ") {
			err = r.startError("its agent crashed: %s", line)
		} else if hint, ok := strings.CutPrefix(line, "hint: "); ok {
			err = err.WithHint("%s", hint)
		}
	}
	return err
}

func signalName(signal int) string {
	if name := unix.SignalName(syscall.Signal(signal)); name != "" || signal == 0 {
		return name
	}
	return fmt.Sprintf("signal %d", signal)
}

func reason(code proto.ReasonCode, format string, args ...any) *proto.Reason {
	return &proto.Reason{Code: code, Message: fmt.Sprintf(format, args...)}
}
