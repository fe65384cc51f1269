package process

import (
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/forkexec"
	"github.com/bulkhead-sandbox/bulkhead/agent/internal/reaper"
)

const (
	sudoTimeout = 2 * time.Second
	// maxSudoTargets keeps the arguments within the kernel's limit. A kill goes round again for the rest.
	maxSudoTargets = 4096
)

// signalWithSudo is for an agent that is not root, and so may not signal what a command started
// through sudo. The agent has the same right to sudo as that command had. It reports whether sudo ran the shell.
func (t *Tree) signalWithSudo(pids []int, signals ...unix.Signal) bool {
	if len(pids) == 0 || agentUID == 0 {
		return false
	}
	sudo, err := lookPath("sudo", defaultPath, "/")
	if err != nil {
		return false
	}
	var script strings.Builder
	for _, signal := range signals {
		script.WriteString("kill -" + strconv.Itoa(int(signal)) + ` "$@"; `)
	}
	argv := []string{"sudo", "-n", "/bin/sh", "-c", script.String() + "exit 0", "sh"}
	for _, pid := range pids[:min(len(pids), maxSudoTargets)] {
		argv = append(argv, strconv.Itoa(pid))
	}
	exited := make(chan unix.WaitStatus, 1)
	null := int(t.null.Fd())
	if _, err := t.reaper.Start(reaper.Fork{
		Attr:    &forkexec.Attr{Path: sudo, Argv: argv, Dir: "/", Files: []int{null, null, null}},
		Started: raiseOOMScore,
		Exited:  func(exit reaper.Exit) { exited <- exit.Status },
	}); err != nil {
		return false
	}
	select {
	case status := <-exited:
		return status == 0
	case <-time.After(sudoTimeout):
		return false
	}
}
