package api

import (
	"fmt"
	"net"
)

// How much of a reply is gathered before any is sent, on a wide connection and on a narrow one.
const (
	wideReplyBuffer   = 64 << 10
	narrowReplyBuffer = 16 << 10
)

// A Stream is a reply's body, written as it is made. Until some has been sent, an
// error from the handler still becomes an ordinary reply; after that it aborts the
// connection. The handler writes to the connection itself, since fasthttp's own
// streaming runs after the handler has returned, and cannot abort.
type Stream struct {
	call *Call
	size int64
}

// Stream begins a body of the given size, or of any if that is negative. Set the status and headers first.
func (c *Call) Stream(media string, size int64) *Stream {
	c.HTTP.SetContentType(media)
	c.stream = &Stream{call: c, size: size}
	return c.stream
}

func (s *Stream) Write(p []byte) (int, error) {
	response, buffer := &s.call.HTTP.Response, wideReplyBuffer
	if s.call.conn.narrow {
		buffer = narrowReplyBuffer
	}
	if len(response.Body())+len(p) <= buffer {
		response.AppendBody(p)
		return len(p), nil
	}
	err := s.Flush()
	if err == nil && len(p) < buffer/2 {
		response.AppendBody(p)
	} else if err == nil {
		err = s.send(p)
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Flush sends the headers and all that has been written.
func (s *Stream) Flush() error {
	c, response := s.call, &s.call.HTTP.Response
	if !c.hijacked {
		c.hijacked = true
		response.Header.SetContentLength(int(max(s.size, -1)))
		response.Header.SetConnectionClose()
		if _, err := c.conn.Write(response.Header.Header()); err != nil {
			return err
		}
	}
	defer response.SetBody(nil)
	return s.send(response.Body())
}

func (s *Stream) send(p []byte) error {
	if len(p) == 0 {
		return nil
	}
	parts := net.Buffers{p}
	if s.size < 0 {
		parts = net.Buffers{fmt.Appendf(nil, "%x\r\n", len(p)), p, []byte("\r\n")}
	}
	_, err := parts.WriteTo(s.call.conn)
	return err
}

// end leaves a short reply to fasthttp, which keeps the connection for the next request.
func (s *Stream) end() {
	if s.call.hijacked && s.Flush() == nil && s.size < 0 {
		_, _ = s.call.conn.Write([]byte("0\r\n\r\n")) // a client that has gone needs no end
	}
}
