package diagnose

import (
	"slices"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

var causeOfLimit = map[proto.Limit]proto.Cause{
	proto.LimitMemory: proto.CauseOOM,
	proto.LimitPIDs:   proto.CausePIDLimit,
	proto.LimitDisk:   proto.CauseDiskFull,
}

// limits finds each time that a resource ran out. Reports that repeat each other make one incident.
func (r *Record) limits(commands []*command) []*incident {
	var found []*incident
	latest := map[proto.Limit]*incident{}
	for _, event := range r.Events {
		if succeeded(&event, proto.OpUpdate) {
			clear(latest) // the next report is about another limit
		}
		if event.Type != proto.EventLimitHit || event.Pressure == nil || causeOfLimit[event.Pressure.Resource] == "" {
			continue
		}
		hit := *event.Pressure
		in := latest[hit.Resource]
		if in == nil || !in.isRepeatedBy(event.Time, hit, commands) {
			in = limitIncident(event.Time, proto.Hit{Resource: hit.Resource, Path: hit.Path, Host: hit.Host, Unsure: hit.Unsure})
			found, latest[hit.Resource] = append(found, in), in
		}
		in.until, in.hits = event.Time, append(in.hits, hit)
	}
	// Results show the limits too, in case a report was lost or has not come yet.
	for _, c := range commands {
		for _, limit := range []proto.Limit{proto.LimitMemory, proto.LimitPIDs, proto.LimitDisk} {
			in := nearest(found, limit, c)
			// A command that was cancelled while a limit was hit is a victim only if it was cancelled for that limit.
			bystander := c.result.Outcome == proto.OutcomeCanceled && (limit != proto.LimitDisk || c.result.Fault != proto.FaultWorkload)
			if !cancelledFor(in, c) && (!c.hit(limit) || bystander) {
				continue
			}
			if in == nil {
				in = limitIncident(c.end, c.hitOf(limit))
				found = append(found, in)
			}
			in.victims = append(in.victims, c)
		}
	}
	return found
}

func limitIncident(at time.Time, hit proto.Hit) *incident {
	in := &incident{cause: causeOfLimit[hit.Resource], at: at, until: at, limit: hit.Resource, host: hit.Host, unsure: hit.Unsure}
	if hit.Path != "/" {
		in.path = hit.Path
	}
	if hit.Host && hit.Resource == proto.LimitMemory {
		in.cause = proto.CauseHostOOM
	}
	return in
}

// isRepeatedBy reports whether a report belongs to the incident: it comes soon after, has the same
// command at the top, and does not come after the end of a command that the incident has killed.
func (in *incident) isRepeatedBy(at time.Time, hit proto.Pressure, commands []*command) bool {
	const pause = 30 * time.Second
	first, since := in.hits[0], at.Sub(in.until)
	if since >= pause || hit.Path != first.Path || hit.Host != first.Host {
		return false
	}
	if in.limit == proto.LimitMemory && slices.ContainsFunc(commands, func(c *command) bool {
		return c.result.Outcome == proto.OutcomeOOMKilled && c.overlaps(in.at.Add(-slack), in.until) && c.end.Before(at)
	}) {
		return false
	}
	if len(hit.Holders) == 0 || len(first.Holders) == 0 {
		return since < slack
	}
	return hit.Holders[0].CommandID == first.Holders[0].CommandID
}

// cancelledFor reports whether c was cancelled for its part in a limit that the supervisor enforces.
func cancelledFor(in *incident, c *command) bool {
	return in != nil && in.limit == proto.LimitDisk && c.result.Outcome == proto.OutcomeCanceled && c.end.Sub(in.until) < suspectWindow &&
		slices.ContainsFunc(in.hits, func(hit proto.Pressure) bool { return holds(&hit, c.id) })
}

func holds(report *proto.Pressure, commandID string) bool {
	return slices.ContainsFunc(report.Holders, func(h proto.Holder) bool { return h.CommandID == commandID })
}

// nearest is the incident in which c met the limit. A full disk or process table stays
// full, so a later command can meet it with no new report.
func nearest(found []*incident, limit proto.Limit, c *command) *incident {
	lingers := slack
	if limit != proto.LimitMemory {
		lingers = time.Minute
	}
	var best *incident
	var least time.Duration
	for _, in := range found {
		if in.limit != limit || in.host != c.hitOf(limit).Host || !c.overlaps(in.at.Add(-slack), in.until.Add(lingers)) {
			continue
		}
		if distance := max(in.at.Sub(c.end), c.end.Sub(in.until), 0); best == nil || distance <= least {
			best, least = in, distance
		}
	}
	return best
}

// mergeIntoOutages joins an OOM kill to the outage that it caused, and returns the other incidents.
// Only an outage that the engine or the kernel put down to memory can be joined to one, so
// an old kill is never blamed for a later end.
func mergeIntoOutages(outages, limits []*incident) []*incident {
	const lead = 10 * time.Second
	return slices.DeleteFunc(limits, func(hit *incident) bool {
		for _, outage := range outages {
			if outage.limit == hit.limit && hit.until.After(outage.at.Add(-lead)) && hit.at.Before(outage.at.Add(slack)) {
				outage.hits = append(outage.hits, hit.hits...)
				outage.victims = append(hit.victims, outage.victims...)
				return true
			}
		}
		return false
	})
}

// nearLimits lists the resources that were near their limit at t.
func (r *Record) nearLimits(t time.Time) []proto.Limit {
	return slices.DeleteFunc([]proto.Limit{proto.LimitMemory, proto.LimitPIDs}, func(limit proto.Limit) bool { return r.pressureBefore(t, limit) == nil })
}

// pressureBefore is the warning about a resource that still stood at t, if any.
func (r *Record) pressureBefore(t time.Time, limit proto.Limit) *proto.Event {
	for _, event := range slices.Backward(r.Events) {
		switch {
		case event.Time.After(t):
		case startsNewRun(&event):
			return nil
		case event.Pressure == nil || event.Pressure.Resource != limit:
		case event.Type == proto.EventPressureRaised:
			return &event
		case event.Type == proto.EventPressureCleared:
			return nil
		}
	}
	return nil
}
