package dialect

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"testing"
	"unicode/utf8"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A liar is an agent that gives one result, whatever it is, for every command.
type liar struct {
	Backend
	t      *testing.T
	result proto.Result
}

func (l liar) Exec(_ context.Context, req proto.ExecRequest) (*proto.Result, error) {
	if req.Timeout < 0 {
		l.t.Errorf("the timeout became %d", req.Timeout)
	}
	return &l.result, nil
}

func (l liar) Detach(context.Context, proto.ExecRequest) (*proto.Command, error) {
	return &proto.Command{ID: "c"}, nil
}

func (l liar) Expect(context.Context, string, proto.ExpectRequest) (*proto.ExpectReply, error) {
	return &proto.ExpectReply{Output: l.result.Stdout, Skipped: l.result.StderrBytes, Pattern: l.result.ExitCode, Result: &l.result}, nil
}

func (liar) Sessions(context.Context) ([]proto.Session, error) {
	return []proto.Session{{Name: defaultSession}}, nil
}

func (liar) InterruptSession(context.Context, string) (*proto.Session, error) {
	return &proto.Session{}, nil
}

func (liar) CreateSession(context.Context, proto.SessionRequest) (*proto.Session, error) {
	return &proto.Session{}, nil
}

func (liar) CloseSession(context.Context, string) error { return nil }

func (liar) WriteFile(_ context.Context, _ proto.FileQuery, content io.Reader) (*proto.FileInfo, error) {
	_, err := io.Copy(io.Discard, content)
	return &proto.FileInfo{}, err
}

// FuzzCalls checks that any body, with any result from the agent, gets a reply that can be sent.
func FuzzCalls(f *testing.F) {
	f.Add(`{"command":["a"],"timeout":"1e999","check":true,"env":{"A":"b"}}`, `{"exit_code":137,"stdout":"/w==","stdout_tail":"YQ==","stdout_bytes":-9223372036854775806}`)
	f.Add(`{"command":"a","expect":["b"],"is_interactive_command":"yes","timeout":"inf"}`, `{"exit_code":-1,"session":{"syntax_error":true},"stderr_bytes":9}`)
	f.Add(`{"action_type":"bash_interrupt","path":"p","content":7}`, `{"outcome":"canceled","error":{"code":"cwd_not_found"}}`)
	f.Fuzz(func(t *testing.T, request, result string) {
		agent := liar{t: t}
		_ = json.Unmarshal([]byte(result), &agent.result) // what does not parse stays zero
		for _, d := range []Dialect{Rocklet, SWEReX} {
			call := Call{Dialect: d, Backend: agent}
			checkReply(t, call, request, Call.Execute)
			checkReply(t, call, request, Call.RunInSession)
			checkReply(t, call, request, Call.CreateSession)
			checkReply(t, call, request, Call.CloseSession)
			checkReply(t, call, request, Call.WriteFile)
		}
	})
}

func checkReply[Reply any](t *testing.T, call Call, request string, serve func(Call, context.Context, *Body) (*Reply, error)) {
	t.Helper()
	body, err := ParseBody([]byte(request))
	var reply *Reply
	if call.Memory = new(Memory); err == nil {
		reply, err = serve(call, t.Context(), body)
	}
	if (reply == nil) == (err == nil) {
		t.Fatalf("got %+v and %v", reply, err)
	}
	invalid, _ := errors.AsType[Invalid](err)
	sent := []any{reply, invalid}
	if err != nil {
		sent = append(sent, ExceptionOf(err).Envelope())
	}
	if encoded, err := json.Marshal(sent); err != nil || !utf8.Valid(encoded) {
		t.Errorf("cannot send %q: %v", encoded, err)
	}
}

// FuzzText holds what /read_file streams against what encoding/json makes of the same reply.
func FuzzText(f *testing.F) {
	f.Add([]byte("a\r\n\x00\"é\xff"), "utf-8", "backslashreplace")
	f.Add([]byte("\xfe\xff\xd8\x3d\xde\x00\r"), "utf-16", "replace")
	f.Add([]byte("\x81\x80"), "cp1252", "ignore")
	f.Fuzz(func(t *testing.T, data []byte, encoding, onError string) {
		text, err := newText(data, encoding, onError)
		if err != nil {
			return
		}
		var streamed bytes.Buffer
		var read struct{ Content string }
		want, _ := text.MarshalText()
		if err := (&ReadReply{text}).WriteJSON(&streamed); err != nil || json.Unmarshal(streamed.Bytes(), &read) != nil ||
			read.Content != string(want) || !utf8.Valid(want) || bytes.Contains(want, []byte("\r")) {
			t.Errorf("%q was sent as %s: %v", want, &streamed, err)
		}
	})
}
