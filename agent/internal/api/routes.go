package api

import (
	"github.com/bulkhead-sandbox/bulkhead/internal/egress"
	"github.com/bulkhead-sandbox/bulkhead/internal/treecopy"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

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
	s.handle(proto.RouteResize, s.resize)
	s.handle(proto.RouteKill, s.kill)

	s.handle(proto.RouteCreateSession, s.createSession)
	s.handle(proto.RouteSessions, s.listSessions)
	s.handle(proto.RouteInterruptSession, s.interruptSession)
	s.handle(proto.RouteCloseSession, s.closeSession)

	s.handle(proto.RouteReadFile, s.transfer(onFile(s.readFile)))
	s.handle(proto.RouteWriteFile, s.transfer(describing(s.writeFile)))
	s.handle(proto.RouteStatFile, describing(s.statFile))
	s.handle(proto.RouteMakeDirectory, describing(s.makeDirectory))
	s.handle(proto.RouteMoveFile, describing(s.moveFile))
	s.handle(proto.RouteSetAttributes, describing(s.setAttributes))
	s.handle(proto.RouteListFiles, onFile(s.listFiles))
	s.handle(proto.RouteRemoveFile, onFile(s.removeFile))
	s.handle(proto.RouteDownload, s.transfer(onFile(s.download)))
	s.handle(proto.RouteUpload, s.transfer(onFile(s.upload)))
	s.handle(treecopy.Route, s.transfer(s.copyTree))

	s.handle(proto.RouteCreateWatch, s.createWatch)
	s.handle(proto.RouteReadWatch, s.readWatch)
	s.handle(proto.RouteCloseWatch, s.closeWatch)

	s.handle(proto.RoutePort, s.forwardPort)
	s.handle(egress.RouteControl, s.controlNetwork)
	s.handle(egress.RouteConnection, s.carryConnection)

	s.handle(proto.RouteHealth, s.health)
	s.handle(proto.RouteResources, s.resources)
	s.handle(proto.RouteProcesses, s.processes)
	s.handle(proto.RouteJournal, s.readJournal)
}
