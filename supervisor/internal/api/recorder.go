package api

import "github.com/bulkhead-sandbox/bulkhead/proto"

// recorderRoutes read events, logs and samples, and diagnose from them.
func (s *Server) recorderRoutes() map[proto.Route]handler {
	return map[proto.Route]handler{}
}
