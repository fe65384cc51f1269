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
	// mostCost is that of the dearest record that is kept.
	mostCost = maxLine + recordCost + eventCost
)

// A Channel is the bandwidth that all sandboxes share once they have spent their own.
//
// A flood is not dropped here but read slowly. The sandbox's own rotation then drops it,
// at no cost to the host, and the jump in the numbers is recorded as a gap.
type Channel struct{ shared *rate.Limiter }

// NewChannel returns a channel of the given width.
func NewChannel(bytesPerSecond int64) Channel {
	return Channel{rate.NewLimiter(rate.Limit(bytesPerSecond), mostCost)}
}

// A Pace limits how fast one sandbox's records are read.
type Pace struct{ own, shared *rate.Limiter }

// NewPace gives a sandbox an eighth of the channel's width for itself, which no flood of another's
// touches. It can save that up to four seconds of the whole width.
func (c Channel) NewPace() *Pace {
	width := c.shared.Limit()
	return &Pace{own: rate.NewLimiter(width/8, max(int(4*width), 2*mostCost)), shared: c.shared}
}

// Flooding reports whether the sandbox has spent its own bandwidth.
func (p *Pace) Flooding() bool { return p.own.Tokens() < mostCost }

// wait pays in parts, since a limiter refuses more than its burst at once.
func (p *Pace) wait(ctx context.Context, cost int) error {
	for ; cost > 0; cost -= mostCost {
		if part := min(cost, mostCost); !p.own.AllowN(time.Now(), part) {
			if err := p.shared.WaitN(ctx, part); err != nil {
				return err
			}
		}
	}
	return nil
}
