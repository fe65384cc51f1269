package command

import (
	"container/list"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
)

// How many ended commands are remembered, which is the window in which one id runs once.
const (
	KeptCollected = 2048
	KeptUnclaimed = 1024
	// keptCollectedOutput only has to cover a retry, since a caller has been given the output once.
	keptCollectedOutput = 3 << 20
)

// maxKept keeps fewer in a sandbox of under 76 MiB, since the budget does not count a command's record.
func maxKept(budget int64) int64 {
	const otherUse, budgetEach = 3 << 20, 8 << 10
	return min(KeptCollected, (budget-otherUse)/budgetEach)
}

// endedCommands holds the commands that have ended and that nobody holds. Those whose
// result nobody has asked for yet are kept apart, so that no amount of other
// work pushes out the result of a detached command.
type endedCommands struct {
	collected, unclaimed endedList
	// lingering commands would have been forgotten, but their descendants still run.
	lingering []*Command
}

// An endedList holds commands, oldest first.
type endedList struct {
	commands list.List
	// withOutput lists those that still have output, which adds up to size.
	withOutput list.List
	size       int64
}

func (s *endedList) add(c *Command) {
	c.keptIn, c.element = s, s.commands.PushBack(c)
	if c.size = c.output.Size(); c.size > 0 {
		c.outputElement = s.withOutput.PushBack(c)
		s.size += c.size
	}
}

func (s *endedList) remove(c *Command) {
	s.removeOutput(c)
	s.commands.Remove(c.element)
	c.keptIn, c.element = nil, nil
}

func (s *endedList) removeOutput(c *Command) {
	if c.outputElement != nil {
		s.withOutput.Remove(c.outputElement)
		s.size -= c.size
		c.outputElement = nil
	}
}

// discardOldest frees the output of the oldest command that has any, and reports whether one had.
func (s *endedList) discardOldest() bool {
	if s.withOutput.Len() == 0 {
		return false
	}
	c := oldest(&s.withOutput)
	s.removeOutput(c)
	c.output.Discard()
	return true
}

func oldest(commands *list.List) *Command {
	return commands.Front().Value.(*Command) //nolint:errcheck // the lists hold nothing else
}

// hold takes a command off its list. The registry's lock is held here and below.
func (r *Registry) hold(c *Command) {
	c.holders++
	if c.keptIn != nil {
		c.keptIn.remove(c)
	}
}

// Release undoes a Hold, an Exec or a Start. Collected says that the caller has been given the command's result.
func (r *Registry) Release(c *Command, collected bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.holders--
	c.collected = c.collected || collected
	r.keep(c)
}

// noteEnded notes that a command has ended.
func (r *Registry) noteEnded(c *Command, memoryCost int64) {
	r.budget.Return(memoryCost)
	r.memory.Commands.Return(memory.CommandSize)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, c)
	r.keep(c)
}

func (r *Registry) keep(c *Command) {
	if _, running := r.running[c]; running || c.holders > 0 {
		return
	}
	budget := r.memory.Size()
	s, maxCount, maxSize := &r.ended.unclaimed, maxKept(budget)*KeptUnclaimed/KeptCollected, budget/4
	if c.collected {
		s, maxCount, maxSize = &r.ended.collected, maxKept(budget), min(keptCollectedOutput, budget/8)
	}
	s.add(c)
	for s.size > maxSize && s.withOutput.Len() > 1 {
		s.discardOldest()
	}
	for int64(s.commands.Len()) > maxCount {
		r.evict(oldest(&s.commands))
	}
}

// evict forgets a command, unless it is still needed to name and kill its descendants.
func (r *Registry) evict(c *Command) {
	c.keptIn.remove(c)
	c.output.Discard()
	a := &r.ended
	// Two at a time are looked at again, so that the cost does not grow with their number.
	again := min(2, len(a.lingering))
	candidates := append(slices.Clone(a.lingering[:again]), c)
	a.lingering = a.lingering[again:]
	for _, c := range candidates {
		switch {
		case c.keptIn != nil || c.holders > 0: // it has been asked for since
		case r.monitor.IsAlive(c.mark):
			a.lingering = append(a.lingering, c)
		case r.byID[c.id] == c:
			delete(r.byID, c.id)
			delete(r.byMark, c.mark)
			r.labels.Delete(c.mark)
		}
	}
}

// reclaim frees the output of one ended command, and reports whether any had some.
func (r *Registry) reclaim() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended.collected.discardOldest() || r.ended.unclaimed.discardOldest()
}
