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

// An archive holds the commands that have ended and that nobody holds. Those whose
// result nobody has asked for yet are shelved apart, so that no amount of other
// work pushes out the result of a detached command.
type archive struct {
	collected, unclaimed shelf
	// lingering commands would have been forgotten, but their descendants still run.
	lingering []*Command
}

// A shelf holds commands, oldest first.
type shelf struct {
	commands list.List
	// stocked are those that still have output, which adds up to size.
	stocked list.List
	size    int64
}

func (s *shelf) add(c *Command) {
	c.shelf, c.place = s, s.commands.PushBack(c)
	if c.size = c.output.Size(); c.size > 0 {
		c.stocked = s.stocked.PushBack(c)
		s.size += c.size
	}
}

func (s *shelf) remove(c *Command) {
	s.unstock(c)
	s.commands.Remove(c.place)
	c.shelf, c.place = nil, nil
}

func (s *shelf) unstock(c *Command) {
	if c.stocked != nil {
		s.stocked.Remove(c.stocked)
		s.size -= c.size
		c.stocked = nil
	}
}

// discardOldest frees the output of the oldest command that has any, and reports whether one had.
func (s *shelf) discardOldest() bool {
	if s.stocked.Len() == 0 {
		return false
	}
	c := oldest(&s.stocked)
	s.unstock(c)
	c.output.Discard()
	return true
}

func oldest(commands *list.List) *Command {
	return commands.Front().Value.(*Command) //nolint:errcheck // the lists hold nothing else
}

// hold takes a command off its shelf. The registry's lock is held here and below.
func (r *Registry) hold(c *Command) {
	c.holders++
	if c.shelf != nil {
		c.shelf.remove(c)
	}
}

// Release undoes a Hold, an Exec or a Start. Collected says that the caller has been given the command's result.
func (r *Registry) Release(c *Command, collected bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c.holders--
	c.collected = c.collected || collected
	r.shelve(c)
}

// retire notes that a command has ended.
func (r *Registry) retire(c *Command, weight int64) {
	r.budget.Return(weight)
	r.memory.Commands.Return(memory.CommandSize)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, c)
	r.shelve(c)
}

func (r *Registry) shelve(c *Command) {
	if _, running := r.running[c]; running || c.holders > 0 {
		return
	}
	budget := r.memory.Size()
	s, most, mostSize := &r.archive.unclaimed, maxKept(budget)*KeptUnclaimed/KeptCollected, budget/4
	if c.collected {
		s, most, mostSize = &r.archive.collected, maxKept(budget), min(keptCollectedOutput, budget/8)
	}
	s.add(c)
	for s.size > mostSize && s.stocked.Len() > 1 {
		s.discardOldest()
	}
	for int64(s.commands.Len()) > most {
		r.evict(oldest(&s.commands))
	}
}

// evict forgets a command, unless it is still needed to name and kill its descendants.
func (r *Registry) evict(c *Command) {
	c.shelf.remove(c)
	c.output.Discard()
	a := &r.archive
	// Two at a time are looked at again, so that the cost does not grow with their number.
	again := min(2, len(a.lingering))
	candidates := append(slices.Clone(a.lingering[:again]), c)
	a.lingering = a.lingering[again:]
	for _, c := range candidates {
		switch {
		case c.shelf != nil || c.holders > 0: // it has been asked for since
		case r.monitor.IsAlive(c.mark):
			a.lingering = append(a.lingering, c)
		case r.byID[c.id] == c:
			delete(r.byID, c.id)
			delete(r.byMark, c.mark)
		}
	}
}

// reclaim frees the output of one ended command, and reports whether any had some.
func (r *Registry) reclaim() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.archive.collected.discardOldest() || r.archive.unclaimed.discardOldest()
}
