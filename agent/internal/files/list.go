package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A listing's names are held in order to be sorted.
const (
	maxListed = 250_000
	// maxDetailed and maxTreeNames bound a listing that has details or covers a tree, whose entries are longer.
	maxDetailed  = 100_000
	maxTreeNames = 6 << 20
	// describedAtOnce is how many files are described in one turn at the gate.
	describedAtOnce = 256
)

// A Listing is a directory's entries by name, which are described as they are asked for.
type Listing struct {
	actor   *actor
	dir     string
	details bool
	// names are paths from dir. There are at most limit, and those below the first level take treeSize bytes.
	names           []string
	limit, treeSize int
	err             error
}

// List reads the names in a directory, and in those below it down to q.Depth.
func (s *System) List(ctx context.Context, q proto.FileQuery) (listing *Listing, err error) {
	err = s.do(ctx, "list", q, func(a *actor, path string) error {
		listing = &Listing{actor: a, dir: path, details: q.Details, limit: maxListed}
		if q.Details || q.Depth > 1 {
			listing.limit = maxDetailed
		}
		return listing.read("", q.Depth)
	})
	return listing, err
}

// read adds the entries of the directory at prefix, each followed by its own. It counts them
// against the limit before it goes deeper, since it holds their names meanwhile.
func (l *Listing) read(prefix string, depth int) error {
	names, err := readNames(l.dir+"/"+prefix, l.limit+1)
	if err != nil {
		return err
	}
	if l.limit -= len(names); l.limit < 0 {
		return proto.CodeTooLarge.Errorf("cannot list %q: a listing has at most %d entries, or %d with details or a depth", l.dir, maxListed, maxDetailed).
			WithHint("list a part of it, or run ls or find in the sandbox")
	}
	slices.Sort(names)
	if prefix == "" && depth <= 1 {
		l.names = names
		return nil
	}
	for _, name := range names {
		name = prefix + name
		if l.treeSize += len(name); l.treeSize > maxTreeNames {
			return proto.CodeTooLarge.Errorf("cannot list %q: its paths take more than %s", l.dir, human.Size(maxTreeNames)).WithHint("list a part of it, or run find in the sandbox")
		}
		if l.names = append(l.names, name); depth <= 1 {
			continue
		}
		if info, err := os.Lstat(l.dir + "/" + name); err == nil && info.IsDir() {
			if err := l.read(name+"/", depth-1); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func openDirectory(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

func readNames(path string, limit int) ([]string, error) {
	dir, err := openDirectory(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(limit)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return names, err
}

// eachEntry visits a directory's entries in no order, and holds few at a time.
func eachEntry(path string, visit func(fs.DirEntry) error) error {
	dir, err := openDirectory(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	for {
		entries, err := dir.ReadDir(describedAtOnce)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			err = visit(entries[i])
		}
		if err != nil {
			return err
		}
	}
}

// All yields the entries that are still there. Check Err afterwards.
func (l *Listing) All(yield func(*proto.FileInfo) bool) {
	for names := range slices.Chunk(l.names, batchSize(l.details)) {
		var infos []*proto.FileInfo
		l.err = l.actor.act(func() error {
			for _, name := range names {
				if info, err := l.actor.describe(l.dir+"/"+name, false, l.details); err == nil {
					infos = append(infos, info)
				} else if !errors.Is(err, fs.ErrNotExist) {
					return err
				}
			}
			return nil
		})
		if l.err != nil || slices.ContainsFunc(infos, func(info *proto.FileInfo) bool { return !yield(info) }) {
			return
		}
	}
}

// batchSize is smaller with details, since each file may then bring its attributes.
func batchSize(details bool) int {
	if details {
		return describedAtOnce / 16
	}
	return describedAtOnce
}

// Err is what cut All short, if anything did.
func (l *Listing) Err() error { return explain("list", l.dir, l.actor.user, l.err) }
