package files

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/threads"
	"github.com/bulkhead-sandbox/bulkhead/internal/archive"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// This file keeps the kernel's watches in step with the trees that callers watch. All of it but follow needs the lock.

const (
	watchedEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
	// maxReads bounds one turn at the lock, which a flood of changes would otherwise keep. With
	// readSize it covers the kernel's whole queue, at its usual length and with usual names.
	maxReads = 128
	readSize = 8 << 10
)

// unnamedFile matches what the kernel calls a file that has no name yet, as a draft has.
var unnamedFile = regexp.MustCompile(`^#\d+$`)

func (ws *Watches) open() error {
	if ws.inotify != nil {
		return nil
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if errors.Is(err, unix.EMFILE) {
		return proto.CodeOutOfDescriptors.Errorf("cannot start a watch: the host has no inotify instance to spare, or the agent no descriptor").
			WithHint("raise fs.inotify.max_user_instances on the host")
	} else if err != nil {
		return err
	}
	inotify := os.NewFile(uintptr(fd), "inotify")
	ws.inotify = inotify
	background.Go(func() { ws.follow(inotify) })
	return nil
}

// follow queues events as they come, until inotify is closed. It waits in the runtime's poller, which takes no thread.
func (ws *Watches) follow(inotify *os.File) {
	conn, _ := inotify.SyscallConn() // fails only for a nil file
	// The lock is taken outside the callback, since Close holds it and waits for the callback.
	for conn.Read(threads.Readable) == nil {
		func() {
			ws.mu.Lock()
			defer ws.mu.Unlock()
			ws.drain(inotify)
		}()
	}
}

// drain queues the events that the kernel has.
func (ws *Watches) drain(inotify *os.File) {
	var buffer [readSize]byte
	for range maxReads {
		var n int
		if process.Control(inotify, func(fd int) (err error) {
			n, err = threads.ReadNow(uintptr(fd), buffer[:])
			return err
		}) != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			var head unix.InotifyEvent
			size, _ := binary.Decode(rest, binary.NativeEndian, &head) // The kernel gives whole events.
			name := string(bytes.TrimRight(rest[size:][:head.Len], "\x00"))
			for _, w := range ws.byID {
				ws.apply(w, head, name)
			}
			rest = rest[size+int(head.Len):]
		}
	}
}

// apply passes one of the kernel's events to a watch that it may concern.
func (ws *Watches) apply(w *watch, e unix.InotifyEvent, name string) {
	dir, watched := w.dirs[e.Wd]
	change := changeOf(e.Mask)
	switch {
	case e.Mask&unix.IN_Q_OVERFLOW != 0:
		ws.add(w, overflow)
		return
	case !watched || archive.IsHiddenName(name):
		return
	case e.Mask&unix.IN_IGNORED != 0:
		ws.removeDir(w, e.Wd)
		return
	case change == "" || name == "" && dir != ".": // A directory's parent reports the same change.
		return
	case (change == proto.FileWritten || change == proto.FileChanged) && unnamedFile.MatchString(name):
		return
	}
	name = path.Join(dir, name)
	ws.add(w, event{change, name})
	switch isDir := e.Mask&unix.IN_ISDIR != 0; {
	case change == proto.FileMoved && (isDir || name == "."):
		ws.removeTree(w, name)
	case change == proto.FileCreated && isDir && w.recursive:
		// Entries may have been made in a new directory before it is watched.
		if w.actor(context.Background(), ws.system).act(func() error { return ws.addTree(w, name, e.Mask&unix.IN_CREATE != 0) }) != nil {
			ws.add(w, overflow)
		}
	}
}

func changeOf(mask uint32) proto.FileChange {
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return proto.FileCreated
	case mask&unix.IN_MODIFY != 0:
		return proto.FileWritten
	case mask&(unix.IN_DELETE|unix.IN_DELETE_SELF) != 0:
		return proto.FileRemoved
	case mask&(unix.IN_MOVED_FROM|unix.IN_MOVE_SELF) != 0:
		return proto.FileMoved
	case mask&unix.IN_ATTRIB != 0:
		return proto.FileChanged
	}
	return ""
}

// addTree watches a directory and, for a recursive watch, those below it. With report it queues what they hold as created.
func (ws *Watches) addTree(w *watch, dir string, report bool) error {
	added, err := ws.addDir(w, dir)
	if added && w.recursive {
		err = eachEntry(w.root+"/"+dir, func(entry fs.DirEntry) error {
			name := path.Join(dir, entry.Name())
			if report && !archive.IsHiddenName(entry.Name()) {
				ws.add(w, event{proto.FileCreated, name})
			}
			if entry.IsDir() {
				return ws.addTree(w, name, report)
			}
			return nil
		})
	}
	// A directory below may have gone already, or be closed to the user.
	if dir != "." && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.ENOTDIR)) {
		return nil
	}
	return err
}

// addDir reports whether the directory is new to the watch.
func (ws *Watches) addDir(w *watch, dir string) (added bool, err error) {
	count, size := 0, watchedDirSize+int64(len(dir))
	for _, other := range ws.byID {
		count += len(other.dirs)
	}
	if count >= maxWatchedDirs || !ws.take(size) {
		return false, proto.CodeTooLarge.Errorf("cannot watch %.300q: the sandbox's watches have reached %d directories, which is all that it has room for", w.Path, count).
			WithHint("watch a smaller tree, or close another watch")
	}
	var number int
	err = process.Control(ws.inotify, func(fd int) (err error) {
		number, err = unix.InotifyAddWatch(fd, w.root+"/"+dir, watchedEvents|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW|unix.IN_EXCL_UNLINK)
		return err
	})
	if errors.Is(err, unix.ENOSPC) {
		err = proto.CodeTooLarge.Errorf("cannot watch %.300q: the host allows no more watched directories", w.Path).
			WithHint("watch a smaller tree, or raise fs.inotify.max_user_watches on the host")
	}
	if _, known := w.dirs[int32(number)]; known || err != nil {
		ws.giveBack(size)
		return false, err
	}
	w.dirs[int32(number)] = dir
	return true, nil
}

func (ws *Watches) removeTree(w *watch, top string) {
	for number, dir := range w.dirs {
		if top == "." || dir == top || strings.HasPrefix(dir, top+"/") {
			ws.removeDir(w, number)
		}
	}
}

// removeDir ends the kernel's watch too, unless another of ours has the same directory.
func (ws *Watches) removeDir(w *watch, number int32) {
	ws.giveBack(watchedDirSize + int64(len(w.dirs[number])))
	delete(w.dirs, number)
	for _, other := range ws.byID {
		if _, shared := other.dirs[number]; shared {
			return
		}
	}
	_ = process.Control(ws.inotify, func(fd int) error {
		_, err := unix.InotifyRmWatch(fd, uint32(number)) // It fails if the directory has gone.
		return err
	})
}
