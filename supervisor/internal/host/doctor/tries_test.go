package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func TestTriesAreJudgedByWhatHappened(t *testing.T) {
	exited := func(status int, hit ...proto.Limit) *proto.Result {
		return &proto.Result{Outcome: proto.OutcomeExited, ExitCode: &status, LimitsHit: hit}
	}
	for want, checks := range map[proto.CheckStatus][]proto.Check{
		proto.CheckOK: {
			judgeMemory(&proto.Result{Outcome: proto.OutcomeOOMKilled}, nil), judgeProcesses(exited(1, proto.LimitPIDs), nil),
			judgeCPU(spinTime/2 + 50*time.Millisecond), judgeCPU(spinTime / 10),
		},
		proto.CheckWarning: {judgeMemory(nil, errEnded), judgeMemory(exited(1), nil), judgeProcesses(nil, errEnded), judgeProcesses(exited(1), nil)},
		proto.CheckFailed: {
			judgeMemory(exited(0), nil), judgeProcesses(exited(0), nil), judgeCPU(spinTime),
			judgeMemory(nil, proto.CodeInternal.Errorf("no hint")),
		},
	} {
		for _, check := range checks {
			if check.Status != want || (check.Hint == "") != (want == proto.CheckOK) {
				t.Errorf("got %+v, want %s", check, want)
			}
		}
	}
}

func TestCapacityWarnsOfLimitsBelowTheMemory(t *testing.T) {
	limits := hostLimits{memory: 8 << 30, pidMax: 32768, threadsMax: 4_000_000, descriptors: 524288, inotifyInstances: 128}
	if check := capacity(limits); check.Status != proto.CheckOK || !strings.Contains(check.Message, "max_user_instances of 128") {
		t.Errorf("on a small host: %+v", check)
	}
	limits.memory, limits.descriptors = 512<<30, 1024
	check := capacity(limits)
	for _, setting := range []string{"pid_max", "max_user_instances", "ulimit -n"} {
		if check.Status != proto.CheckWarning || !strings.Contains(check.Hint, setting) || strings.Contains(check.Message, "threads-max") {
			t.Errorf("on a large host, want a fix of %s: %+v", setting, check)
		}
	}
}
