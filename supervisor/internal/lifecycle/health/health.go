// Package health judges a running sandbox by what its probes found. It does no I/O.
package health

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/plan"
)

// busyMain is the percentage of a core at which a main command is working and not just waiting.
const busyMain = 5

var reasonOfLimit = map[proto.Limit]proto.ReasonCode{
	proto.LimitMemory: proto.ReasonMemoryPressure,
	proto.LimitPIDs:   proto.ReasonPIDPressure,
	proto.LimitDisk:   proto.ReasonDiskPressure,
}

// Degraded says why a sandbox whose agent answers is degraded, or is nil if it is healthy.
func Degraded(answer *proto.AgentHealth, check *Check, disk *Disk, cpu *CPU) *proto.Reason {
	for _, pressure := range answer.Pressure {
		if code, known := reasonOfLimit[pressure.Resource]; known {
			return reason(code, pressure.Message)
		}
	}
	if disk.Near() {
		return reason(proto.ReasonDiskPressure, disk.Pressure().Message)
	}
	if cpu.starved {
		return cpu.Starved()
	}
	if why := mainFailure(answer); why != nil {
		return why
	}
	if check.failures >= check.Threshold {
		return check.failure()
	}
	return nil
}

// Readiness says whether a wait for the health command is over. check is nil for a sandbox that has none.
func Readiness(answer *proto.AgentHealth, check *Check) plan.Readiness {
	switch why := mainFailure(answer); {
	case check == nil:
		return plan.Readiness{State: plan.NoCheck}
	case check.failures == 0 && check.Passed:
		return plan.Readiness{State: plan.Ready}
	case check.failures == 0:
		return plan.Readiness{}
	case why != nil:
		return plan.Readiness{State: plan.MainFailed, Why: why.Message}
	}
	return plan.Readiness{Why: check.failure().Message}
}

func mainFailure(answer *proto.AgentHealth) *proto.Reason {
	if main := answer.Main; main != nil && main.Result != nil && main.Result.ExitStatus() != 0 {
		return reason(proto.ReasonMainFailed, "its main command failed: "+ending(main.Result))
	}
	return nil
}

// Working reports whether something runs that an idle timeout must not cut off.
func Working(answer *proto.AgentHealth) bool {
	mainRuns := answer.Main != nil && answer.Main.State == proto.CommandRunning
	return answer.Running > 0 || mainRuns && answer.Resources.CPU != nil && answer.Resources.CPU.Percent >= busyMain
}

// Writing reports whether files were written between two answers, of which the first may be nil.
func Writing(before, answer *proto.AgentHealth) bool {
	return before != nil && answer.Written-before.Written >= noise
}

// A Check counts the failed runs of a health command. One success clears it.
type Check struct {
	// Threshold is how many failures in a row count.
	Threshold int
	// Passed is true once any run has succeeded.
	Passed   bool
	failures int
	last     string
}

// Note records one run, or the error that kept it from running.
func (c *Check) Note(result *proto.Result, err error) {
	switch {
	case err != nil:
		c.failures, c.last = c.failures+1, err.Error()
	case result.ExitStatus() != 0:
		c.failures, c.last = c.failures+1, ending(result)
		if output := strings.TrimSpace(cmp.Or(result.Stderr, result.Stdout)); output != "" {
			c.last += ": " + output
		}
	default:
		c.failures, c.Passed = 0, true
	}
}

func (c *Check) failure() *proto.Reason {
	return reason(proto.ReasonCheckFailed, "its health command failed: "+c.last)
}

func ending(result *proto.Result) string {
	if result.Outcome == proto.OutcomeExited || result.Message == "" {
		return fmt.Sprintf("exit status %d", result.ExitStatus())
	}
	return result.Message
}

func reason(code proto.ReasonCode, message string) *proto.Reason {
	return &proto.Reason{Code: code, Message: human.Cut(message, maxMessage)}
}
