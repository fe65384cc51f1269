package treecopy

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/filename"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
)

// MaxExamples is how many changed files are named.
const MaxExamples = 5

// Changes are the files of a directory that were made or changed after a time.
type Changes struct {
	Count int `json:"count"`
	// Examples are the paths of the first few, relative to the directory.
	Examples []string `json:"examples,omitempty"`
}

// find goes by the time of an inode's last change, which no command can set back.
func (c *Changes) find(d *dir, excluded exclusions, since time.Time) error {
	isNew := func(stat *unix.Stat_t) bool { return stat != nil && time.Unix(stat.Ctim.Unix()).After(since) }
	before, empty := c.Count, true
	err := d.each(func(name string, stat *unix.Stat_t) error {
		switch empty = false; {
		case excluded.cover(d.path(name)):
		case isDir(stat):
			// A directory that went meanwhile, or is closed to the agent's user, has nothing to count.
			if err := d.in(name, func(sub *dir) error { return c.find(sub, excluded, since) }); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EACCES) {
				return err
			}
		case isNew(stat):
			c.add(d.path(name))
		}
		return nil
	})
	// A removal shows only in its directory. The engine too changes a directory, when it makes a
	// mount point there, and makes the top if the image lacks it.
	byEngine := excluded.lieIn(d.path(".")) || empty && d.parent == nil
	if stat, _ := d.stat("."); c.Count == before && isNew(stat) && !byEngine {
		c.add(d.path(".") + "/")
	}
	return err
}

func (c *Changes) add(name string) {
	if c.Count++; len(c.Examples) < MaxExamples {
		c.Examples = append(c.Examples, human.Cut(filename.Encode(name), 200))
	}
}
