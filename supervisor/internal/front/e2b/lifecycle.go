package e2b

import (
	"net/http"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type connectRequest struct {
	seconds
	Memory *bool `json:"memory"`
	// AutoPause is what the first SDKs repeat when they resume. The choice at the create holds.
	AutoPause bool `json:"autoPause"`
}

func (s *Server) connect(x *exchange) error { return s.bringUp(x, http.StatusOK) }

// resume is the route that connect has replaced. Its clients take a conflict for a sandbox that was running.
func (s *Server) resume(x *exchange) error { return s.bringUp(x, http.StatusConflict) }

func (s *Server) bringUp(x *exchange, ifRunning int) error {
	var req connectRequest
	if err := x.decode(&req); err != nil {
		return err
	}
	b, resumed, err := s.Sandboxes.Connect(x.ctx, x.client, x.id(), req.duration(), !isFalse(req.Memory))
	switch {
	case err != nil:
		return err
	case resumed:
		return x.reply(http.StatusCreated, s.identifyWithTokens(x, b))
	case ifRunning == http.StatusConflict:
		return x.reply(ifRunning, errorReply{Code: ifRunning, Message: "the sandbox " + b.Name + " is running already"})
	}
	return x.reply(ifRunning, s.identifyWithTokens(x, b))
}

func (s *Server) kill(x *exchange) error { return x.done(s.Sandboxes.Kill(x.ctx, x.client, x.id())) }

func (s *Server) pause(x *exchange) error {
	var req struct {
		Memory *bool `json:"memory"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	return x.done(s.Sandboxes.Pause(x.ctx, x.client, x.id(), !isFalse(req.Memory)))
}

func (s *Server) setTimeout(x *exchange) error {
	var req seconds
	if err := x.decode(&req); err != nil {
		return err
	}
	if req.Timeout == nil {
		return proto.CodeInvalidRequest.Errorf("cannot set a timeout: the request has none")
	}
	return x.done(s.Sandboxes.SetTimeout(x.ctx, x.client, x.id(), req.duration(), false))
}

// refresh is how the first SDKs keep a sandbox alive.
func (s *Server) refresh(x *exchange) error {
	const least = 15 * time.Second
	var req struct {
		Duration int32 `json:"duration"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	return x.done(s.Sandboxes.SetTimeout(x.ctx, x.client, x.id(), max(time.Duration(req.Duration)*time.Second, least), true))
}

func (s *Server) setNetwork(x *exchange) error {
	var req struct {
		egress
		Internet *bool `json:"allow_internet_access"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	policy, err := req.policy(req.Internet)
	if err != nil {
		return err
	}
	return x.done(s.Sandboxes.SetNetwork(x.ctx, x.client, x.id(), policy))
}
