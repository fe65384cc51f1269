package render

import (
	"cmp"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

func (o *Output) ShowCommands(commands []proto.Command) error {
	t := o.table("ID", "STATE", "STARTED", "DURATION", "SESSION", "COMMAND")
	for _, command := range commands {
		ran := time.Since(command.StartedAt)
		if command.Result != nil {
			ran = command.Result.Duration.Duration()
		}
		t.row(command.ID, commandState(&command), localTime(command.StartedAt), human.Duration(ran), command.Session, human.Cut(command.Text, textWidth))
	}
	return t.flush()
}

func (o *Output) ShowExpected(req proto.ExpectRequest, reply *proto.ExpectReply) error {
	if reply.Skipped > 0 {
		o.Notef("%d bytes, from offset %d, are no longer kept", reply.Skipped, req.Offset)
	}
	if _, err := io.Copy(o.Stdout, io.MultiReader(decoded(reply.Output), decoded(reply.Match))); err != nil {
		return err
	}
	switch {
	case reply.Pattern != nil:
	case reply.Result != nil:
		o.Notef("nothing matched before the command ended (%s)", outcomeText(reply.Result).text)
	default:
		o.Notef("nothing matched within %s", human.Duration(req.Timeout.Duration()))
	}
	return nil
}

func (o *Output) ShowKilled(command *proto.Command) error {
	if len(command.Killed) > 0 {
		t := o.table("ENDED", "PROCESS")
		walkTree(command.Killed, func(p proto.Process, depth int) {
			t.row(p.PID, strings.Repeat("  ", min(depth, maxIndent))+human.Cut(p.Args, textWidth))
		})
		if more := command.KilledCount - len(command.Killed); more > 0 {
			t.row("", "and "+strconv.Itoa(more)+" more")
		}
		if err := t.flush(); err != nil {
			return err
		}
	}
	return o.Say("Nothing is left of %s (%s).", command.ID, commandState(command).text)
}

// walkTree visits each process once, after its parent. The list is no snapshot, so
// a parent may be absent, or a reused PID may make a loop.
func walkTree(processes []proto.Process, visit func(p proto.Process, depth int)) {
	processes = slices.SortedFunc(slices.Values(processes), func(p, q proto.Process) int { return cmp.Compare(p.PID, q.PID) })
	children, unseen := map[int][]proto.Process{}, map[int]bool{}
	for _, p := range processes {
		children[p.PPID] = append(children[p.PPID], p)
		unseen[p.PID] = true
	}
	var walk func(proto.Process, int)
	walk = func(p proto.Process, depth int) {
		if !unseen[p.PID] {
			return
		}
		unseen[p.PID] = false
		visit(p, depth)
		for _, child := range children[p.PID] {
			walk(child, depth+1)
		}
	}
	for _, p := range processes {
		if _, listed := unseen[p.PPID]; !listed {
			walk(p, 0)
		}
	}
	for _, p := range processes {
		walk(p, 0)
	}
}

func (o *Output) ShowProcesses(processes []proto.Process) error {
	t := o.table("PID", "UID", "STATE", "THREADS", "MEMORY", "CPU", "COMMAND ID", "PROCESS")
	walkTree(processes, func(p proto.Process, depth int) {
		t.row(p.PID, p.UID, p.State, p.Threads, human.Size(p.Memory), human.Duration(p.CPU.Duration()), p.CommandID,
			strings.Repeat("  ", min(depth, maxIndent))+human.Cut(p.Args, textWidth))
	})
	return t.flush()
}

func sessionState(s *proto.Session) styled {
	switch {
	case s.CommandID != "":
		return green.of("busy")
	case s.PID == 0:
		return faint.of("no shell")
	}
	return plain.of("idle")
}

func (o *Output) ShowSessions(sessions []proto.Session) error {
	t := o.table("SESSION", "STATE", "COMMAND", "SHELL", "USER", "AGE", "DIRECTORY")
	for i := range sessions {
		s := &sessions[i]
		t.row(s.Name, sessionState(s), s.CommandID, s.Shell, s.User, shortDuration(time.Since(s.CreatedAt)), s.Cwd)
	}
	return t.flush()
}
