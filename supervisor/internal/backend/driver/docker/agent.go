package docker

import (
	"debug/elf"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/bulkhead-sandbox/bulkhead/internal/atomicfile"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An agentBinary is mounted from a copy. So the installed file can be overwritten while
// sandboxes run, and can sit where the engine would not look.
type agentBinary struct {
	source string
	// copy is what new containers mount.
	copy string

	mu sync.Mutex // mu is held while copying.
}

// checkAgent refuses an agent that would not start in every image.
func checkAgent(path string) error {
	const build = "CGO_ENABLED=0 go install github.com/bulkhead-sandbox/bulkhead/agent/cmd/bulkhead-agent@latest"
	program, err := elf.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return proto.CodeAgentUnusable.Errorf("cannot find the agent at %s", path).
			WithHint("put bulkhead-agent beside bulkhead-supervisor: make build, or %s", build)
	}
	if err != nil {
		return proto.CodeAgentUnusable.Errorf("cannot use %s as the agent: %w", path, err).
			WithHint("install it again: make build, or %s", build)
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if segment.Type == elf.PT_INTERP {
			return proto.CodeAgentUnusable.Errorf("cannot use %s as the agent: it is dynamically linked, so it would not start in an image without the same libc", path).
				WithHint("build it with CGO_ENABLED=0: make build, or %s", build)
		}
	}
	return nil
}

// install brings the copy at path up to date. Running containers keep the file that they mounted.
func (a *agentBinary) install(path string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	source, sourceErr := os.Stat(a.source)
	installed, err := os.Stat(path)
	if sourceErr == nil && err == nil && installed.Size() == source.Size() && installed.ModTime().Equal(source.ModTime()) {
		return nil
	}
	if err := checkAgent(a.source); err != nil {
		return err
	}
	if err := copyProgram(a.source, path); err != nil {
		return proto.CodeAgentUnusable.Errorf("cannot copy the agent to %s: %w", path, err).
			WithHint("see that the supervisor may write there, and that the disk has room")
	}
	return nil
}

// copyProgram keeps the modification time, by which install recognises an up-to-date copy.
func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if err := atomicfile.RemoveDrafts(filepath.Dir(to)); err != nil {
		return err
	}
	return atomicfile.Write(to, 0o755, func(draft *os.File) error {
		if _, err := io.Copy(draft, source); err != nil {
			return err
		}
		return os.Chtimes(draft.Name(), info.ModTime(), info.ModTime())
	})
}
