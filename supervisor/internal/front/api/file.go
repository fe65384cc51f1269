package api

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/agentconn"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/lifecycle/sandbox"
)

// recordFile reads the request's query and records the call.
func (s *Server) recordFile(x *exchange) (proto.FileQuery, error) {
	q, err := queryOf[proto.FileQuery](x)
	if err == nil {
		s.record(x, x.describe(nil, cmp.Or(q.Path, ".")))
	}
	return q, err
}

// atRest reports whether a read failed only because no agent runs, so that the engine can serve it.
func atRest(err error) bool {
	return absent(err) && (errors.Is(err, proto.CodeSandboxNotRunning) || errors.Is(err, proto.CodeSandboxPaused))
}

func (s *Server) fileContent(media string, fromEngine func(*sandbox.Manager, context.Context, string, proto.FileQuery) (io.ReadCloser, error)) handler {
	return func(x *exchange) error {
		q, err := s.recordFile(x)
		if err != nil {
			return err
		}
		err = s.withAgent(x, func(ctx context.Context, agent *agentconn.Agent) error {
			reply, err := s.Guard.Open(ctx, agent, x.request("", nil, 0, 0))
			if err != nil {
				return err
			}
			defer reply.Close()
			return x.replyStream(media, reply)
		})
		if !atRest(err) {
			return err
		}
		content, err := fromEngine(s.Sandboxes, x.ctx(), x.box.ID, q)
		if err != nil {
			return err
		}
		defer content.Close()
		return x.replyStream(media, content)
	}
}

func (s *Server) statFile(x *exchange) error {
	q, err := s.recordFile(x)
	if err != nil {
		return err
	}
	info, err := ask(s, x, x.request("", nil, 0, agentconn.ObjectLimit), agentconn.CheckFile)
	if atRest(err) {
		info = new(proto.FileInfo)
		*info, err = s.Sandboxes.StatFile(x.ctx(), x.box.ID, q)
	}
	return x.answer(http.StatusOK, info, err)
}

func (s *Server) listFiles(x *exchange) error {
	q, err := s.recordFile(x)
	if err != nil {
		return err
	}
	files, err := askAll(s, x, agentconn.CheckListedFile)
	if atRest(err) {
		files, err = s.Sandboxes.ListFiles(x.ctx(), x.box.ID, q)
	}
	if files == nil {
		files = []proto.FileInfo{}
	}
	return x.answer(http.StatusOK, files, err)
}

func (s *Server) writeFile(x *exchange) error {
	if _, err := s.recordFile(x); err != nil {
		return err
	}
	req, content := x.request("", nil, slowWork, agentconn.ObjectLimit), s.uploadOf(x)
	req.Upload = content
	info, err := ask(s, x, req, agentconn.CheckFile)
	content.done(err)
	return x.answer(http.StatusOK, info, err)
}

func (s *Server) uploadArchive(x *exchange) error {
	if _, err := s.recordFile(x); err != nil {
		return err
	}
	req, archive := x.request("", nil, slowWork, agentconn.ObjectLimit), s.uploadOf(x)
	req.Upload = archive
	err := s.tell(x, req)
	archive.done(err)
	return x.answer(http.StatusNoContent, nil, err)
}

func (s *Server) removeFile(x *exchange) error {
	if _, err := s.recordFile(x); err != nil {
		return err
	}
	return x.answer(http.StatusNoContent, nil, s.tell(x, x.request("", nil, slowWork, agentconn.ObjectLimit)))
}
