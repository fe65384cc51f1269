// Package templates keeps E2B's templates, and builds them.
//
// A template is a name with tags. Each tag leads to a version: a snapshot, and the settings that a snapshot
// lacks. A name that is no template is taken for a snapshot's, and else for an image's.
package templates

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/store"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	// Base is the template of a caller that names none.
	Base = "base"
	// BaseImage is the name that E2B's clients have for the image of Base.
	BaseImage = "e2bdev/base"
	// DefaultTag is the tag of a name that has none.
	DefaultTag = "default"

	maxTags = 100
	// maxStem leaves room, in the 63 bytes of a snapshot's name, for the start of a version's id.
	maxStem = 54
)

var namePattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,199}$`)

// A Version is one build or one snapshot of a template.
type Version struct {
	// ID is that of its build.
	ID         string    `json:"id"`
	Tags       []string  `json:"tags"`
	SnapshotID string    `json:"snapshot_id"`
	CreatedAt  time.Time `json:"created_at"`
	Settings   Settings  `json:"settings"`
	// Sandbox names the sandbox that it was taken from. It is empty for a build.
	Sandbox string `json:"sandbox,omitempty"`
	// Recipe is the digest of all that a build was made from.
	Recipe string `json:"recipe,omitempty"`
}

// An Entry is a template with its versions. It is replaced, never changed.
type Entry struct {
	Name     string    `json:"name"`
	Versions []Version `json:"versions"`
}

// Tagged returns the version that has a tag, or that as its id.
func (e Entry) Tagged(tag string) (Version, bool) {
	for _, v := range e.Versions {
		if v.ID == tag || slices.Contains(v.Tags, tag) {
			return v, true
		}
	}
	return Version{}, false
}

// without takes tags from the versions that have them.
func (e Entry) without(tags []string) Entry {
	e.Versions = slices.Clone(e.Versions)
	for i, v := range e.Versions {
		e.Versions[i].Tags = slices.DeleteFunc(slices.Clone(v.Tags), func(tag string) bool { return slices.Contains(tags, tag) })
	}
	return e
}

// with moves tags to v, which it adds if it is new.
func (e Entry) with(v Version, tags []string) Entry {
	e = e.without(tags)
	i := slices.IndexFunc(e.Versions, func(other Version) bool { return other.ID == v.ID })
	if v.Tags = nil; i < 0 {
		i, e.Versions = len(e.Versions), append(e.Versions, v)
	}
	e.Versions[i].Tags = append(e.Versions[i].Tags, tags...)
	return e
}

// ParseName splits NAME or NAME:TAG, and adds more tags to that one. With none, the tag is [DefaultTag].
func ParseName(text string, more ...string) (name string, tags []string, err error) {
	name, tag, tagged := strings.Cut(strings.TrimSpace(text), ":")
	if tags = slices.Clone(more); tagged {
		tags = append(tags, tag)
	}
	if len(tags) == 0 {
		tags = []string{DefaultTag}
	}
	if len(tags) > maxTags {
		return "", nil, proto.CodeTooLarge.Errorf("cannot take more than %d tags at once", maxTags)
	}
	for _, word := range append([]string{name}, tags...) {
		if !namePattern.MatchString(word) {
			return "", nil, proto.CodeInvalidRequest.Errorf("cannot use %.220q as the name or the tag of a template", word).
				WithHint("use 1 to 200 letters, digits and the marks . _ -, and begin with a letter or digit")
		}
	}
	slices.Sort(tags)
	return name, slices.Compact(tags), nil
}

// Options are what a Catalog is made of.
type Options struct {
	Sandboxes *sandbox.Manager
	Store     *store.Store
	// BaseImage is the image of the template [Base].
	BaseImage string
	Log       *slog.Logger
}

// A Catalog holds the templates of one supervisor.
type Catalog struct {
	Options
	mu      sync.Mutex
	entries map[string]Entry
}

// Open loads the catalog.
func Open(ctx context.Context, options Options) (*Catalog, error) {
	c := &Catalog{Options: options, entries: map[string]Entry{}}
	entries, err := store.E2BRecords[Entry](ctx, c.Store, store.E2BTemplate)
	for _, e := range entries {
		c.entries[e.Name] = e
	}
	return c, err
}

func (c *Catalog) entry(name string) Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[name]
}

func notFound(name string) *proto.Error {
	return proto.CodeSnapshotNotFound.Errorf("cannot find the template %.220q", name)
}

// snapshotGone reports whether a version's snapshot has been removed through the native API or the engine.
func (c *Catalog) snapshotGone(ctx context.Context, v Version) bool {
	s, err := c.Sandboxes.Snapshot(ctx, v.SnapshotID)
	return errors.Is(err, proto.CodeSnapshotNotFound) || err == nil && (s.Name == "" || s.State != proto.SnapshotReady)
}

// Resolve returns what NAME or NAME:TAG stands for.
func (c *Catalog) Resolve(ctx context.Context, ref string) (Template, error) {
	ref = cmp.Or(strings.TrimSpace(ref), Base)
	name, tag, _ := strings.Cut(ref, ":")
	t := Template{Name: ref, Settings: Settings{User: DefaultUser}}
	snapshotRef, e := ref, c.entry(name)
	if v, ok := e.Tagged(cmp.Or(tag, DefaultTag)); ok {
		t.Name, t.Settings, snapshotRef = name, v.Settings, v.SnapshotID
	} else if name == Base && cmp.Or(tag, DefaultTag) == DefaultTag {
		t.Name, t.Image = Base, c.BaseImage
		return t, nil
	}
	s, err := c.Sandboxes.Snapshot(ctx, snapshotRef)
	switch {
	case snapshotRef != ref && (errors.Is(err, proto.CodeSnapshotNotFound) || err == nil && s.Name == ""):
		return t, notFound(ref).WithHint("its snapshot was removed, so build it again")
	case snapshotRef == ref && err == nil && strings.HasPrefix(s.Sandbox, buildPrefix):
		// A build that has taken its snapshot may still fail, and the snapshot alone lacks the template's settings.
		return t, notFound(ref).WithHint("a snapshot has that name, but no build that has ended leads to it")
	case err == nil && len(s.Spec.Mounts) > 0:
		return t, proto.CodeForbidden.Errorf("cannot use the snapshot %s as a template: it mounts a path of the host, which no E2B route may do", ref).
			WithHint("take a snapshot of a sandbox that has no --mount")
	case err == nil:
		t.SnapshotID = s.ID
	case !errors.Is(err, proto.CodeSnapshotNotFound) && !errors.Is(err, proto.CodeUnsupported):
		return t, err
	case e.Name != "" && !c.Sandboxes.HasImage(ctx, ref):
		return t, notFound(ref).WithHint("%s has no tag %s", name, cmp.Or(tag, DefaultTag))
	default:
		t.Image = ref
	}
	return t, nil
}

// Exists reports whether a name can be used without a build or a pull. A template's name counts whatever its tags.
func (c *Catalog) Exists(ctx context.Context, ref string) bool {
	if e := c.entry(ref); e.Name != "" {
		return slices.ContainsFunc(e.Versions, func(v Version) bool { return !c.snapshotGone(ctx, v) })
	}
	t, err := c.Resolve(ctx, ref)
	return err == nil && (t.Name == Base || t.Image == "" || c.Sandboxes.HasImage(ctx, t.Image))
}

// Get returns a template.
func (c *Catalog) Get(name string) (Entry, error) {
	e := c.entry(name)
	if e.Name == "" {
		return e, notFound(name)
	}
	return e, nil
}

// List returns the templates, but for the versions whose snapshots are gone.
func (c *Catalog) List(ctx context.Context) []Entry {
	c.mu.Lock()
	entries := slices.Collect(maps.Values(c.entries))
	c.mu.Unlock()
	usable := map[string]bool{}
	for _, s := range c.Sandboxes.Snapshots().List(ctx) {
		usable[s.ID] = s.Name != "" && s.State == proto.SnapshotReady
	}
	for i, e := range entries {
		entries[i].Versions = slices.DeleteFunc(slices.Clone(e.Versions), func(v Version) bool { return !usable[v.SnapshotID] })
	}
	return entries
}

// change stores an edited template, and removes the snapshot of each version that is left with no tag.
func (c *Catalog) change(ctx context.Context, client calls.Client, name string, edit func(Entry) (Entry, error)) error {
	if err := client.May(proto.RouteDeleteSnapshot); err != nil {
		return err
	}
	unused, err := c.storeEdit(ctx, name, edit)
	for _, v := range unused {
		c.removeSnapshot(ctx, v.SnapshotID)
	}
	return err
}

func (c *Catalog) storeEdit(ctx context.Context, name string, edit func(Entry) (Entry, error)) (unused []Version, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edited, err := edit(c.entries[name])
	if err != nil {
		return nil, err
	}
	e := Entry{Name: name}
	for _, v := range edited.Versions {
		if len(v.Tags) == 0 {
			unused = append(unused, v)
		} else {
			e.Versions = append(e.Versions, v)
		}
	}
	if len(e.Versions) == 0 {
		err = c.Store.DeleteE2B(ctx, store.E2BTemplate, name)
	} else {
		err = c.Store.SaveE2B(ctx, store.E2BTemplate, name, e)
	}
	if err != nil {
		return nil, err
	}
	if c.entries[name] = e; len(e.Versions) == 0 {
		delete(c.entries, name)
	}
	return unused, nil
}

func (c *Catalog) removeSnapshot(ctx context.Context, id string) {
	if _, err := c.Sandboxes.Snapshots().Delete(context.WithoutCancel(ctx), id); err != nil && !errors.Is(err, proto.CodeSnapshotNotFound) {
		c.Log.Warn("cannot remove a snapshot that no template uses", "snapshot", id, "error", err)
	}
}

// takeSnapshot gives the snapshot the template's name where it can, so that the native API knows it by that too.
func takeSnapshot(ctx context.Context, box *calls.Sandbox, name string, tags []string, versionID string) (proto.Snapshot, error) {
	if slices.Contains(tags, DefaultTag) {
		s, err := box.Snapshot(ctx, proto.SnapshotRequest{Name: name})
		if !errors.Is(err, proto.CodeSnapshotExists) && !errors.Is(err, proto.CodeInvalidRequest) {
			return s, err
		}
	}
	return box.Snapshot(ctx, proto.SnapshotRequest{Name: name[:min(len(name), maxStem)] + "-" + versionID[:8]})
}

// publish gives a new version its tags, or removes its snapshot.
func (c *Catalog) publish(ctx context.Context, client calls.Client, name string, tags []string, v Version) error {
	v.CreatedAt = time.Now()
	err := c.change(ctx, client, name, func(e Entry) (Entry, error) { return e.with(v, tags), nil })
	if err != nil {
		c.removeSnapshot(ctx, v.SnapshotID)
	}
	return err
}

// Take makes a template of a sandbox, and returns it as NAME:TAG. An empty ref gets a new name.
func (c *Catalog) Take(ctx context.Context, client calls.Client, box *calls.Sandbox, ref string, settings Settings) (string, error) {
	settings.HasAccount = true
	v := Version{ID: uuid.NewString(), Settings: settings, Sandbox: box.Name()}
	name, tags, err := ParseName(cmp.Or(ref, "snapshot-"+strings.ReplaceAll(v.ID[:18], "-", "")))
	if err != nil {
		return "", err
	}
	s, err := takeSnapshot(ctx, box, name, tags, v.ID)
	if err != nil {
		return "", err
	}
	v.SnapshotID = s.ID
	return name + ":" + tags[0], c.publish(ctx, client, name, tags, v)
}

// Tag moves tags to the version that NAME or NAME:TAG leads to, and returns that version's id.
func (c *Catalog) Tag(ctx context.Context, client calls.Client, target string, tags []string) (id string, err error) {
	name, from, err := ParseName(target)
	if err != nil {
		return "", err
	}
	if len(tags) == 0 {
		return "", proto.CodeInvalidRequest.Errorf("cannot tag %s: the request has no tag", target)
	}
	if _, tags, err = ParseName(name, tags...); err != nil {
		return "", err
	}
	err = c.change(ctx, client, name, func(e Entry) (Entry, error) {
		v, ok := e.Tagged(from[0])
		if id = v.ID; !ok {
			return e, notFound(target)
		}
		return e.with(v, tags), nil
	})
	return id, err
}

// Untag removes tags, and with its last tag a version.
func (c *Catalog) Untag(ctx context.Context, client calls.Client, name string, tags []string) error {
	return c.change(ctx, client, name, func(e Entry) (Entry, error) {
		if e.Name == "" {
			return e, notFound(name)
		}
		return e.without(tags), nil
	})
}

// Delete removes NAME with all its versions, or the one version that NAME:TAG leads to. Their sandboxes go on.
func (c *Catalog) Delete(ctx context.Context, client calls.Client, ref string) error {
	name, tag, tagged := strings.Cut(ref, ":")
	return c.change(ctx, client, name, func(e Entry) (Entry, error) {
		var tags []string
		for _, v := range e.Versions {
			if !tagged || v.ID == tag || slices.Contains(v.Tags, tag) {
				tags = append(tags, v.Tags...)
			}
		}
		if tags == nil {
			return e, notFound(ref)
		}
		return e.without(tags), nil
	})
}
