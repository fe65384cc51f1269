package api

import (
	"net/http"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// onFile serves a route whose query names a file.
func onFile(handler func(*Call, proto.FileQuery) error) Handler {
	return func(c *Call) error {
		q, err := Query[proto.FileQuery](c)
		if err != nil {
			return err
		}
		return handler(c, q)
	}
}

// describing is onFile for a route whose reply describes a file.
func describing(handler func(*Call, proto.FileQuery) (*proto.FileInfo, error)) Handler {
	return onFile(func(c *Call, q proto.FileQuery) error {
		info, err := handler(c, q)
		if err != nil {
			return err
		}
		return c.Reply(http.StatusOK, info)
	})
}

func (s *Server) readFile(c *Call, q proto.FileQuery) error {
	return s.Files.Read(c.Context(), q, c.Stream(proto.MediaBytes, -1))
}

func (s *Server) writeFile(c *Call, q proto.FileQuery) (*proto.FileInfo, error) {
	return s.Files.Write(c.Context(), q, c.Body())
}

func (s *Server) statFile(c *Call, q proto.FileQuery) (*proto.FileInfo, error) {
	return s.Files.Stat(c.Context(), q)
}

func (s *Server) makeDirectory(c *Call, q proto.FileQuery) (*proto.FileInfo, error) {
	return s.Files.MakeDirectory(c.Context(), q)
}

func (s *Server) moveFile(c *Call, q proto.FileQuery) (*proto.FileInfo, error) {
	return s.Files.Move(c.Context(), q)
}

func (s *Server) setAttributes(c *Call, q proto.FileQuery) (*proto.FileInfo, error) {
	var req proto.AttributesRequest
	if err := c.Decode(&req); err != nil {
		return nil, err
	}
	return s.Files.SetAttributes(c.Context(), q, req)
}

func (s *Server) listFiles(c *Call, q proto.FileQuery) error {
	listing, err := s.Files.List(c.Context(), q)
	if err != nil {
		return err
	}
	if err := replyEach(c, listing.All); err != nil {
		return err
	}
	return listing.Err()
}

func (s *Server) removeFile(c *Call, q proto.FileQuery) error {
	return replyNothing(c, s.Files.Remove(c.Context(), q))
}

func (s *Server) download(c *Call, q proto.FileQuery) error {
	return s.Files.Download(c.Context(), q, c.Stream(proto.MediaTar, -1))
}

func (s *Server) copyTree(c *Call) error {
	return s.Files.Copy(c.Context(), c.Body(), c.Stream(proto.MediaBytes, -1))
}

func (s *Server) upload(c *Call, q proto.FileQuery) error {
	return replyNothing(c, s.Files.Upload(c.Context(), q, c.Body()))
}
