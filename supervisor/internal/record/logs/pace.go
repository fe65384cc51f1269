package logs

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

// What a record costs beyond its bytes: each takes time to decode, and an event is a write to the store.
const (
	recordCost = 256
	eventCost  = 128 << 10
	// maxCost is that of the largest record that is kept.
	maxCost = maxLine + recordCost + eventCost
)

// A Channel is the bandwidth that all sandboxes share once they have spent their own.
//
// A flood is not dropped here but read slowly. The sandbox's own rotation then drops it,
// at no cost to the host, and the jump in the numbers is recorded as a gap.
type Channel struct{ shared *rate.Limiter }

// NewChannel returns a channel with the given bandwidth.
func NewChannel(bytesPerSecond int64) Channel {
	return Channel{rate.NewLimiter(rate.Limit(bytesPerSecond), maxCost)}
}

// A Pace limits how fast one sandbox's records are read.
type Pace struct{ own, shared *rate.Limiter }

// NewPace gives a sandbox an eighth of the channel's bandwidth for itself, which no other sandbox
// can use. What it does not use is saved, up to four seconds of the whole bandwidth.
func (c Channel) NewPace() *Pace {
	width := c.shared.Limit()
	return &Pace{own: rate.NewLimiter(width/8, max(int(4*width), 2*maxCost)), shared: c.shared}
}

// Flooding reports whether the sandbox has spent its own bandwidth.
func (p *Pace) Flooding() bool { return p.own.Tokens() < maxCost }

// wait takes the cost in parts, since a limiter refuses more than its burst at once.
func (p *Pace) wait(ctx context.Context, cost int) error {
	for ; cost > 0; cost -= maxCost {
		if part := min(cost, maxCost); !p.own.AllowN(time.Now(), part) {
			if err := p.shared.WaitN(ctx, part); err != nil {
				return err
			}
		}
	}
	return nil
}
