package api

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/record/history"
)

const maxPath = 16 << 10

// describe returns the call as history keeps it. request is its JSON body, or nil, and
// its summary is the route's name in words, followed by the subjects.
func (x *exchange) describe(request any, subjects ...string) proto.Call {
	call := proto.Call{
		RequestID: x.requestID, Caller: x.caller.name, Kind: x.route.Kind, Route: x.route.Name,
		Path: human.Cut(x.r.URL.RequestURI(), maxPath),
	}
	words := append([]string{strings.ReplaceAll(string(x.route.Name), "_", " ")}, subjects...)
	call.Summary = human.Cut(strings.TrimSpace(strings.Join(words, " ")), 1<<10)
	if request != nil {
		text, _ := encode(request) // it was just decoded
		call.Request = bytes.TrimSpace(text)
	}
	return call
}

// record puts the call into history. The reply, or the handler's error, then ends it there.
func (s *Server) record(x *exchange, call proto.Call) {
	x.entry = s.History.Begin(x.box, call)
}

// takeEntry hands the duty to end the call in history over to the handler.
func (x *exchange) takeEntry() *history.Entry {
	entry := x.entry
	x.entry = nil
	return entry
}

func (x *exchange) recordAnswer(status int, response []byte) {
	if entry := x.takeEntry(); entry != nil {
		entry.Answer(status, response)
	}
}

// A lostError is the end of the sandbox under a call, as against before it.
type lostError struct{ error }

func (e lostError) Unwrap() error { return e.error }

func (x *exchange) recordFailure(err error) {
	entry := x.takeEntry()
	if entry == nil {
		return
	}
	if _, lost := errors.AsType[lostError](err); lost || errors.Is(err, errStopping) {
		entry.Lose(err)
	} else {
		entry.Refuse(err)
	}
}

// An upload is a request's body, of which history gets a copy.
type upload struct {
	body  io.Reader
	spool *history.Spool
	entry *history.Entry
}

// uploadOf must follow record.
func (s *Server) uploadOf(x *exchange) *upload {
	return &upload{body: s.Sandboxes.Metered(x.ctx(), x.box.ID, x.r.Body), spool: s.History.Spool(true), entry: x.entry}
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	_, _ = u.spool.Write(p[:n]) // it never fails
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, proto.CodeDiskFull) {
		err = proto.CodeInvalidRequest.Errorf("cannot read the request's body: %w", err)
	}
	return n, err
}

// done notes the data in history. What a call that failed had sent is not kept, since it may be only a part.
func (u *upload) done(err error) {
	sent := u.spool.Upload()
	if err != nil {
		sent = &proto.Upload{Size: sent.Size}
	}
	u.entry.Sent(sent)
}
