package session

import (
	"os"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/process"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A stdio is what a shell's commands read and write: a terminal, or pipes.
type stdio interface {
	// files are the shell's first descriptors, in the order that its opening line expects.
	files(socket, text *os.File) []*os.File
	// start sends the opening line to a shell that has been spawned, and begins to read its commands' output.
	start(s *shell) *process.Pump
	// prepare undoes what earlier commands did to the descriptors, and says where r reads its stdin.
	prepare(r *run) (stdinSource, error)
	// openInput returns the input of a running command that prepare gave none, or nil. The caller closes the file.
	openInput() (*os.File, *process.Input)
	// discardInput keeps what one command left unread from reaching the next.
	discardInput(r *run)
	resize(size proto.WindowSize) error
	// close is called once the shell has ended, or with a nil child if it never started.
	close(child *process.Child)
}

func openStdio(terminal bool, user *process.User) (stdio, error) {
	if terminal {
		return openTerminal(user)
	}
	return openPipes(user)
}
