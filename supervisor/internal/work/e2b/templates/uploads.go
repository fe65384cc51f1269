package templates

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// uploadLife is how long a grant is valid, and how long an upload is kept after it was last asked for.
	uploadLife = 2 * time.Hour
	// maxUploaded bounds all uploads together.
	maxUploaded = 16 << 30
	// diskReserve is what uploads leave free in the state directory.
	diskReserve = 256 << 20
)

var hashPattern = regexp.MustCompile(`^[0-9a-zA-Z]{1,128}$`)

// Uploads holds the archives of COPY steps, each under a hash that its client chose.
type Uploads struct {
	dir string
	// key signs grants. A client uploads at once, so they need not outlast the supervisor.
	key []byte
	// arriving counts the bytes of the uploads under way.
	arriving atomic.Int64
}

func newUploads(stateDir string) *Uploads {
	u := &Uploads{dir: filepath.Join(stateDir, "e2b-uploads"), key: []byte(rand.Text())}
	_ = atomicfile.RemoveDrafts(u.dir) // There may be no directory yet.
	return u
}

func (u *Uploads) path(hash string) (string, error) {
	if !hashPattern.MatchString(hash) {
		return "", proto.CodeInvalidRequest.Errorf("cannot use %.140q as the hash of a step's files", hash)
	}
	return filepath.Join(u.dir, hash), nil
}

func (u *Uploads) sign(hash, expiry string) string {
	mac := hmac.New(sha256.New, u.key)
	mac.Write([]byte(hash + " " + expiry))
	return expiry + "." + hex.EncodeToString(mac.Sum(nil))
}

// Grant returns a secret with which anyone may upload under this one hash for a while, and whether that has been done.
func (u *Uploads) Grant(hash string) (grant string, present bool, err error) {
	path, err := u.path(hash)
	if err != nil {
		return "", false, err
	}
	now := time.Now()
	return u.sign(hash, strconv.FormatInt(now.Add(uploadLife).Unix(), 10)), os.Chtimes(path, now, now) == nil, nil
}

// Put stores an archive of the given size.
func (u *Uploads) Put(hash, grant string, archive io.Reader, size int64) error {
	expiry, _, _ := strings.Cut(grant, ".")
	if until, _ := strconv.ParseInt(expiry, 10, 64); !hmac.Equal([]byte(grant), []byte(u.sign(hash, expiry))) || time.Now().Unix() > until {
		return proto.CodeUnauthorized.Errorf("cannot accept this upload: its address is wrong or too old").WithHint("begin the build again")
	}
	if size < 0 {
		return proto.CodeInvalidRequest.Errorf("cannot accept an upload without a Content-Length")
	}
	path, err := u.path(hash)
	if err != nil {
		return err
	}
	size = min(size, maxUploaded+1)
	defer u.arriving.Add(-size)
	if err := u.makeRoom(u.arriving.Add(size)); err != nil {
		return err
	}
	return atomicfile.Write(path, 0o600, func(draft *os.File) error {
		_, err := io.CopyN(draft, archive, size)
		return err
	})
}

func (u *Uploads) makeRoom(size int64) error {
	var disk unix.Statfs_t
	if err := errors.Join(os.MkdirAll(u.dir, 0o700), unix.Statfs(u.dir, &disk)); err != nil {
		return err
	}
	room := min(maxUploaded, int64(disk.Bavail)*disk.Bsize-diskReserve)
	var stored int64
	for _, file := range u.list() {
		stored += file.Size()
	}
	if room = min(room, maxUploaded-stored); size > room {
		return proto.CodeDiskFull.Errorf("cannot take %s of files for builds: %s has room for %s", human.Size(size), u.dir, human.Size(max(room, 0))).
			WithHint("put large files in the image that the template starts from")
	}
	return nil
}

// list leaves out the drafts of uploads under way.
func (u *Uploads) list() (files []fs.FileInfo) {
	entries, _ := os.ReadDir(u.dir) // There may be no directory yet.
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && hashPattern.MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	return files
}

func (u *Uploads) open(hash string) (*os.File, error) {
	path, err := u.path(hash)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, proto.CodeInvalidRequest.Errorf("its files were not uploaded")
	}
	return file, err
}

// sweep removes the old uploads, but for those that are needed.
func (u *Uploads) sweep(needed map[string]bool) {
	for _, file := range u.list() {
		if !needed[file.Name()] && time.Since(file.ModTime()) > uploadLife {
			_ = os.Remove(filepath.Join(u.dir, file.Name())) // The next sweep tries again.
		}
	}
}
