package sandbox

import (
	"maps"
	"slices"
	"sync"
)

// A group is the key of a set of sandboxes. At most one of its fields is set.
type group struct {
	// snapshot is the id of one that they use, or have used.
	snapshot string
	// waiting is for those that were made for a pool, until their take has been stored.
	waiting bool
	// take is the id of the request that took them from a pool.
	take string
}

// groups find the few sandboxes that concern a snapshot or a pool, without a look at all the others.
// A sandbox may stay in a group after its reason has gone, so callers check each that they get.
type groups struct {
	mu      sync.Mutex
	members map[group]map[*handle]bool
	// joined has the groups of each sandbox that has been added and not removed.
	joined map[*handle][]group
}

func newGroups() *groups {
	return &groups{members: map[group]map[*handle]bool{}, joined: map[*handle][]group{}}
}

// add puts a sandbox in the groups that its record and its queued operations call for. It may be repeated.
func (gs *groups) add(h *handle) {
	gs.mu.Lock()
	if _, added := gs.joined[h]; !added {
		gs.joined[h] = nil
	}
	gs.mu.Unlock()
	for _, id := range h.snapshotsNeeded() {
		gs.join(h, group{snapshot: id})
	}
	if pool := h.view.Get().record.Pool; pool.Waiting() {
		gs.join(h, group{waiting: true})
	} else if pool != nil && pool.TakeID != "" {
		gs.join(h, group{take: pool.TakeID})
	}
}

// join does nothing for a sandbox that has been removed.
func (gs *groups) join(h *handle, g group) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if _, added := gs.joined[h]; !added || gs.members[g][h] {
		return
	}
	if gs.members[g] == nil {
		gs.members[g] = map[*handle]bool{}
	}
	gs.members[g][h], gs.joined[h] = true, append(gs.joined[h], g)
}

func (gs *groups) leave(h *handle, g group) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	gs.drop(h, g)
}

func (gs *groups) remove(h *handle) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	for _, g := range gs.joined[h] {
		gs.drop(h, g)
	}
	delete(gs.joined, h)
}

// drop needs mu to be held.
func (gs *groups) drop(h *handle, g group) {
	if delete(gs.members[g], h); len(gs.members[g]) == 0 {
		delete(gs.members, g)
	}
}

// in returns each sandbox that is in any of the groups, once.
func (gs *groups) in(wanted ...group) []*handle {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	found := map[*handle]bool{}
	for _, g := range wanted {
		maps.Copy(found, gs.members[g])
	}
	return slices.Collect(maps.Keys(found))
}
