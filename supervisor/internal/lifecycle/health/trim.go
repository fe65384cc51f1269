package health

import (
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// maxMessage bounds each text that a sandbox can put in its status.
	maxMessage = 300
	maxCommand = 4 << 10
	maxItems   = 32
	maxHolders = 5
)

// Trim cuts an answer to what the supervisor uses of it, since it is kept and shown in every list.
func Trim(answer *proto.AgentHealth) {
	answer.Version = human.Cut(answer.Version, maxMessage)
	answer.Pressure = first(answer.Pressure, maxItems)
	for i, p := range answer.Pressure {
		answer.Pressure[i] = proto.Pressure{Resource: p.Resource, Message: human.Cut(p.Message, maxMessage)}
	}
	use := &answer.Resources
	use.Disks, use.Unavailable = first(use.Disks, maxItems), first(use.Unavailable, maxItems)
	for i, why := range use.Unavailable {
		use.Unavailable[i] = human.Cut(why, maxMessage)
	}
	if main := answer.Main; main != nil {
		main.Text = human.Cut(main.Text, maxCommand)
		if r := main.Result; r != nil {
			r.Message, r.Stdout, r.Stderr, r.StdoutTail, r.StderrTail = human.Cut(r.Message, maxMessage), "", "", "", ""
		}
	}
}

// TrimHolders cuts a list with the heaviest holder first to those that are worth showing.
func TrimHolders(holders []proto.Holder) []proto.Holder {
	holders = first(holders, maxHolders)
	for i, h := range holders {
		holders[i].CommandID, holders[i].Command = human.Cut(h.CommandID, maxMessage), human.Cut(h.Command, maxMessage)
	}
	return holders
}

// first copies what it keeps, so that the rest can be freed.
func first[T any](items []T, n int) []T { return slices.Clone(items[:min(len(items), n)]) }
