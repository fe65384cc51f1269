package api

import (
	"errors"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// Health is the agent's answer to a probe.
func (s *Server) Health() *proto.AgentHealth {
	status := s.Monitor.Status()
	health := &proto.AgentHealth{
		Health: proto.Healthy, Version: version.String(), Boot: s.Journal.Boot(), StartedAt: s.startedAt,
		Main: s.Commands.Main(), Pressure: status.Pressure, Running: s.Commands.Running(), Written: status.Written,
		Resources: status.Resources, DroppedLogs: s.Journal.Dropped(), GroupOOM: status.GroupOOM,
	}
	if main := health.Main; len(health.Pressure) > 0 || main != nil && main.Result != nil && main.Result.ExitStatus() != 0 {
		health.Health = proto.Degraded
	}
	return health
}

func (s *Server) health(c *Call) error { return c.Reply(http.StatusOK, s.Health()) }

func (s *Server) resources(c *Call) error {
	return c.Reply(http.StatusOK, s.Monitor.Status().Resources)
}

func (s *Server) processes(c *Call) error {
	processes, err := s.Monitor.Processes()
	if err != nil {
		return err
	}
	return replyList(c, processes)
}

func (s *Server) readJournal(c *Call) error {
	q, err := Query[proto.JournalQuery](c)
	if err != nil {
		return err
	}
	lines := c.Stream(proto.MediaLines, -1)
	if err = s.Journal.Read(c.Context(), q, lines, lines.Flush); errors.Is(err, errClientGone) {
		return nil // which is how following ends
	}
	return err
}
