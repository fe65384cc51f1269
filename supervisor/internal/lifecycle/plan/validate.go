package plan

import (
	"cmp"
	"errors"
	"slices"
)

// Validate returns an error if the record's booleans are in a combination that no sequence of
// requests, steps and faults leads to. Tests call it after every change. Each rule reads "if the
// first condition holds, so does the second", and every combination that breaks no rule is legal.
// engineWasDown and Rebuild.Force are independent of the rest.
func (r *Record) Validate() error {
	run, rebuild, rebuilding := r.Run, *cmp.Or(r.Rebuild, &Rebuild{}), r.Rebuild != nil
	for _, rule := range []struct {
		when, then bool
		says       string
	}{
		{r.Creating, r.StartRequested && !rebuilding, "a create is a requested start, and no rebuild"},
		{r.StartRequested, r.Goal == Running || r.Goal == Paused, "a start is requested only of a sandbox that should be up"},
		{r.WorkspaceOnHost, r.HadContainer && r.inContainer(), "a workspace on the host came out of a container"},
		{r.Goal == Deleted, !rebuilding && !r.HasCopies(), "a delete drops a rebuild and its copies"},
		{r.IsDeleted(), r.Goal == Deleted, "only a delete deletes a sandbox"},
		{r.Update != nil, !rebuilding && r.Goal != Deleted, "an update is not begun during a rebuild, and any later request drops it"},
		{len(r.UnusedVolumes) > 0, r.Goal != Deleted && !slices.Contains(r.UnusedVolumes, r.Generation), "an unused volume is not the workspace, and a delete removes it anyway"},
		{r.gaveUp, r.Failure != nil, "giving up has a reason"},

		{run.AgentAnswered || run.RequestWaiting || run.StoppedByRequest, run.Container != "", "a run has a container"},
		{run.Container != "", r.HadContainer || rebuilding || r.Goal == Deleted, "a sandbox with a run has had a container, unless a rebuild made its first"},
		{run.RequestWaiting, !run.AgentAnswered, "a request waits only for an agent that has not answered"},

		{rebuild.OldWasUp || rebuild.CopyWorkspace, rebuild.Old != "" || rebuild.Verified, "the old container is known until the new one is verified"},
		{rebuild.Reset != nil, !rebuild.CopyWorkspace && len(rebuild.Keep) == 0 && !r.HasCopies(), "a reset copies nothing"},
		{rebuild.CopyWorkspace, r.inContainer(), "only a workspace inside the container is copied"},
		{rebuild.CopyWorkspace && r.WorkspaceOnHost, rebuild.ImageReady, "nothing is copied before the image is ready"},
		{rebuild.Verified, rebuild.ImageReady, "a verified container has its image"},
		{rebuild.Verified && rebuild.CopyWorkspace, r.WorkspaceOnHost, "the copy is kept until the rebuild ends"},
		{rebuild.Verified, !slices.ContainsFunc(rebuild.Keep, func(dir string) bool { return !r.isOnHost(dir) }), "a kept directory has a copy until the rebuild ends"},
	} {
		if rule.when && !rule.then {
			return errors.New("the record breaks the rule that " + rule.says)
		}
	}
	return nil
}
