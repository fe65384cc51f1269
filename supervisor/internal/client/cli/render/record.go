package render

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func eventStyle(event *proto.Event) style {
	switch event.Type {
	case proto.EventPreempted, proto.EventOperationFailed, proto.EventLimitHit:
		return red
	case proto.EventPressureRaised:
		return yellow
	case proto.EventRecovered:
		return green
	default:
		return plain
	}
}

func eventText(event *proto.Event) string {
	if event.Type != proto.EventStateChanged {
		return event.Message
	}
	text := string(event.To)
	if event.From != "" && event.From != event.To {
		text = fmt.Sprintf("%s -> %s", event.From, event.To)
	}
	if event.Reason != nil {
		text += ": " + event.Reason.Message
	}
	return text
}

func (o *Output) ShowEvents(events []proto.Event) error {
	// An agent's events may have been collected long after they happened.
	slices.SortStableFunc(events, func(x, y proto.Event) int { return x.Time.Compare(y.Time) })
	t := o.table("TIME", "EVENT", "BY", "WHAT")
	for _, event := range events {
		t.row(localTime(event.Time), eventStyle(&event).of(string(event.Type)), event.Who, eventText(&event))
	}
	return t.flush()
}

func (o *Output) ShowEvent(event *proto.Event) error {
	kind := eventStyle(event).of(fmt.Sprintf("%-22s", event.Type))
	_, err := fmt.Fprintf(o.Stdout, "%s  %s  %s\n", localTime(event.Time), kind.on(o.Stdout), plain.of(eventText(event)).text)
	return err
}

func (o *Output) ShowCalls(calls []proto.Call) error {
	t := o.table("SEQ", "TIME", "CALLER", "KIND", "RESULT", "DURATION", "CALL")
	for _, call := range calls {
		t.row(call.Seq, localTime(call.Time), call.Caller, call.Kind, callResult(call), human.Duration(call.Duration.Duration()), human.Cut(call.Summary, textWidth))
	}
	return t.flush()
}

func callResult(call proto.Call) styled {
	switch {
	case call.State == proto.CallLost:
		return red.of(string(call.State))
	case call.Result != nil:
		result := outcomeText(call.Result)
		for _, limit := range call.Result.LimitsHit {
			if limit != proto.LimitMemory || call.Result.Outcome != proto.OutcomeOOMKilled {
				result = red.of(result.text + " +" + string(limit))
			}
		}
		return result
	case call.Error != nil:
		return red.of(string(call.Error.Code))
	case call.State == proto.CallPending:
		return yellow.of(string(call.State))
	case call.Status == http.StatusAccepted:
		return plain.of("accepted")
	}
	return plain.of("ok")
}

func (o *Output) ShowReplay(report *proto.Replay) error {
	for _, warning := range report.Warnings {
		o.Notef("warning: %s", warning)
	}
	styles := map[proto.Verdict]style{proto.VerdictSame: green, proto.VerdictDiffers: red, proto.VerdictSkipped: yellow, proto.VerdictNotCompared: yellow}
	counts := map[proto.Verdict]int{}
	t := o.table("SEQ", "VERDICT", "CALL")
	for _, step := range report.Steps {
		counts[step.Verdict]++
		call := human.Cut(step.Summary, textWidth)
		if step.Detail != "" {
			call += "  (" + step.Detail + ")"
		}
		t.row(step.Seq, styles[step.Verdict].of(string(step.Verdict)), call)
	}
	if err := t.flush(); err != nil || report.Sandbox == "" {
		return err
	}
	if first := report.FirstDifference; first != nil {
		return o.Say("Replayed in %s. The first difference is at step %d: %s", report.Sandbox, first.Seq, first.Detail)
	}
	return o.Say("Replayed in %s. No step that was compared differs: %d the same, %d not compared, %d skipped.",
		report.Sandbox, counts[proto.VerdictSame], counts[proto.VerdictNotCompared], counts[proto.VerdictSkipped])
}
