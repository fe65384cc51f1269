package api

import "github.com/bulkhead-sandbox/bulkhead/proto"

func (s *Server) register() {
	s.handle(proto.RouteExec, s.exec)
	s.handle(proto.RouteExecStream, s.execStream)
	s.handle(proto.RouteDetach, s.detach)
	s.handle(proto.RouteCommands, s.listCommands)
	s.handle(proto.RouteCommand, s.getCommand)
	s.handle(proto.RouteAttach, s.attach)
	s.handle(proto.RouteExpect, s.expect)
	s.handle(proto.RouteInput, s.sendInput)
	s.handle(proto.RouteSignal, s.signal)
	s.handle(proto.RouteKill, s.kill)

	s.handle(proto.RouteHealth, s.health)
	s.handle(proto.RouteResources, s.resources)
	s.handle(proto.RouteProcesses, s.processes)
	s.handle(proto.RouteJournal, s.readJournal)
}
