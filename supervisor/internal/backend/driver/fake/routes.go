package fake

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"path"
	"slices"

	"github.com/bulkhead-sandbox/bulkhead/internal/query"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// An agentConn is an agent's end of a connection.
type agentConn struct {
	net.Conn
	agent *agent
}

type agentKey struct{}

// A route does a request's work, and returns the function that answers it.
type route func(a *agent, r *http.Request) (reply, error)

type reply func(http.ResponseWriter)

func newAgentServer() *http.Server {
	mux := http.NewServeMux()
	for known, handle := range map[proto.Route]route{
		proto.RouteHealth:     (*agent).serveHealth,
		proto.RouteJournal:    (*agent).serveJournal,
		proto.RouteExec:       (*agent).serveExec,
		proto.RouteExecStream: (*agent).serveStream,
		proto.RouteDetach:     (*agent).serveDetach,
		proto.RouteCommand:    (*agent).serveCommand,
		proto.RouteKill:       (*agent).serveKill,
		proto.RouteReadFile:   (*agent).serveReadFile,
		proto.RouteWriteFile:  (*agent).serveWriteFile,
		proto.RouteDownload:   (*agent).serveDownload,
		proto.RouteUpload:     (*agent).serveUpload,
	} {
		mux.Handle(known.Method+" /v1"+known.Path, serve(known.Name, handle))
	}
	mux.Handle("/", serve("unknown", func(_ *agent, r *http.Request) (reply, error) {
		return nil, proto.CodeRouteNotFound.Errorf("the fake agent has no route %s %s", r.Method, r.URL.Path)
	}))
	return &http.Server{Handler: mux, ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, agentKey{}, conn.(agentConn).agent) //nolint:errcheck // The listener has no other kind.
	}}
}

// serve runs a route between its two steps.
func serve(name proto.RouteName, handle route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		a, _ := r.Context().Value(agentKey{}).(*agent)
		step := func(done bool) {
			if a.engine.options.Hook(a.life, Step{Call: string(name), Sandbox: a.sandbox, Agent: true, Done: done}) != nil || a.life.Err() != nil {
				panic(http.ErrAbortHandler)
			}
		}
		// A socket would buffer a small request, so that the agent still gets it after its sender has died.
		if r.Method == http.MethodPost {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		step(false)
		_ = a.awaitCPU(a.life) // The route fails if the agent has ended.
		answer, err := handle(a, r)
		if refusal, ok := errors.AsType[*proto.Error](err); ok {
			answer = replyJSON(refusal.Code.Status(), proto.ErrorReply{Error: refusal})
		} else if err != nil {
			panic(http.ErrAbortHandler)
		}
		step(true)
		answer(w)
	}
}

func replyJSON(status int, value any) reply {
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(value) // The caller may have gone.
	}
}

func replyBytes(media string, content []byte) reply {
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", media)
		_, _ = w.Write(content) // The caller may have gone.
	}
}

func (a *agent) serveHealth(r *http.Request) (reply, error) {
	var health proto.AgentHealth
	err := a.waitUntil(r.Context(), func() bool { health = a.health(); return true })
	return replyJSON(http.StatusOK, health), err
}

// serveJournal has only the records of this run.
func (a *agent) serveJournal(r *http.Request) (reply, error) {
	q, err := query.Decode[proto.JournalQuery](r.URL.RawQuery)
	if q.Boot != a.boot {
		q.After = 0
	}
	return func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", proto.MediaLines)
		for first := true; first || q.Follow; first = false {
			var records []proto.LogRecord
			if a.waitUntil(r.Context(), func() bool {
				records = slices.Clone(a.journal[min(int(q.After), len(a.journal)):])
				return first || len(records) > 0
			}) != nil {
				panic(http.ErrAbortHandler)
			}
			for _, record := range records {
				q.After = record.Seq
				_ = json.NewEncoder(w).Encode(record) // The next wait sees that the caller has gone.
			}
			_ = http.NewResponseController(w).Flush()
		}
	}, err
}

func (a *agent) startFrom(r *http.Request) (c *command, err error) {
	var req proto.ExecRequest
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return nil, proto.CodeInvalidRequest.Errorf("cannot read the request: %w", err)
	}
	err = a.do(func() (err error) {
		c, err = a.start(req)
		return err
	})
	return c, err
}

// describe returns a command when it has ended, or as it stands when wait ends.
func (a *agent) describe(wait context.Context, c *command) (described proto.Command, err error) {
	_ = a.waitUntil(wait, func() bool { return c.Result != nil })
	err = a.do(func() error {
		described = c.Command
		return nil
	})
	return described, err
}

func (a *agent) serveExec(r *http.Request) (reply, error) {
	c, err := a.startFrom(r)
	if err != nil {
		return nil, err
	}
	described, err := a.describe(r.Context(), c)
	return replyJSON(http.StatusOK, described.Result), errors.Join(err, r.Context().Err())
}

func (a *agent) serveDetach(r *http.Request) (reply, error) {
	c, err := a.startFrom(r)
	if err != nil {
		return nil, err
	}
	now, cancel := context.WithCancel(r.Context())
	cancel()
	described, err := a.describe(now, c)
	return replyJSON(http.StatusAccepted, described), err
}

func (a *agent) commandOf(r *http.Request) (c *command, err error) {
	err = a.do(func() error {
		if c = a.commands[r.PathValue("id")]; c == nil {
			return proto.CodeCommandNotFound.Errorf("cannot find the command %s", r.PathValue("id"))
		}
		return nil
	})
	return c, err
}

func (a *agent) serveCommand(r *http.Request) (reply, error) {
	q, err := query.Decode[proto.CommandQuery](r.URL.RawQuery)
	if err != nil {
		return nil, err
	}
	c, err := a.commandOf(r)
	if err != nil {
		return nil, err
	}
	wait, cancel := context.WithTimeout(r.Context(), q.Wait.Duration())
	defer cancel()
	described, err := a.describe(wait, c)
	return replyJSON(http.StatusOK, described), err
}

func (a *agent) serveKill(r *http.Request) (reply, error) {
	c, err := a.commandOf(r)
	if err != nil {
		return nil, err
	}
	c.kill()
	described, err := a.describe(r.Context(), c)
	return replyJSON(http.StatusOK, described), err
}

// onFile runs effect on the file that a request's query names.
func (a *agent) onFile(r *http.Request, effect func(c *container, name string) error) error {
	q, err := query.Decode[proto.FileQuery](r.URL.RawQuery)
	if err != nil {
		return err
	}
	return a.do(func() error { return effect(a.container, a.container.resolve(q.Path)) })
}

func (a *agent) serveReadFile(r *http.Request) (reply, error) {
	var f file
	err := a.onFile(r, func(c *container, name string) (err error) {
		f, err = c.stat(name)
		return err
	})
	return replyBytes(proto.MediaBytes, f.data), err
}

func (a *agent) serveWriteFile(r *http.Request) (reply, error) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	info := proto.FileInfo{Type: proto.FileRegular, Size: int64(len(data)), Mode: "0644"}
	err = a.onFile(r, func(c *container, name string) error {
		c.put(name, regularFile(data))
		info.Name, info.Path = path.Base(name), name
		return nil
	})
	return replyJSON(http.StatusOK, info), err
}

func (a *agent) serveDownload(r *http.Request) (reply, error) {
	var archive []byte
	err := a.onFile(r, func(c *container, name string) (err error) {
		archive, err = c.pack(name)
		return err
	})
	return replyBytes(proto.MediaTar, archive), err
}

func (a *agent) serveUpload(r *http.Request) (reply, error) {
	err := unpack(r.Body, ".", func(entry string, f file) error {
		return a.onFile(r, func(c *container, dir string) error {
			c.put(path.Join(dir, entry), f)
			return nil
		})
	})
	return func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) }, err
}
