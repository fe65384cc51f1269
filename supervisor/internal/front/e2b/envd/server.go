// Package envd serves the API that E2B's SDKs expect inside a sandbox: commands, terminals, files and watches.
//
// It only translates to package calls, and keeps no state. Commands and watches live in the agent,
// so a client finds them again after the supervisor has restarted.
package envd

import (
	"cmp"
	"context"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/jsonbody"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

// Version is the release of E2B's envd whose features are served. The SDKs refuse what came later.
const Version = "0.6.4"

const (
	headerSandbox = "E2b-Sandbox-Id"
	headerToken   = "X-Access-Token" //nolint:gosec // It is the header's name.

	// linger is how long a caller whose request was refused may go on sending it.
	linger = 2 * time.Second
)

// A Sandbox is one that a request may use, with the defaults of its template.
type Sandbox struct {
	*calls.Sandbox
	// User acts unless the request names another. An empty WorkDir means that user's home.
	User, WorkDir string
	// Env is added to each command's.
	Env map[string]string
}

// Sandboxes finds the sandbox of a request.
type Sandboxes interface {
	// Open checks the token, and wakes a sandbox that resumes by itself. Its errors have the code
	// unauthorized, sandbox_not_found or sandbox_paused.
	Open(r *http.Request, id, token string) (Sandbox, error)
	// Tokens yields the id and the token of each sandbox, for a signed URL that names none.
	Tokens() iter.Seq2[string, string]
}

type server struct {
	sandboxes Sandboxes
	bodies    *jsonbody.Budget
	log       *slog.Logger
}

// A protocol says how a route's failure is sent.
type protocol int

const (
	plainHTTP protocol = iota
	unaryCall
	streamCall
)

// An exchange is one request and its reply.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// ctx ends when the caller leaves or the supervisor stops.
	ctx      context.Context
	protocol protocol
	bodies   *jsonbody.Budget
	box      Sandbox
	// user is who the request acts as.
	user string

	// stream is set for a streamCall, and begun once a file's content is on its way.
	stream *replyStream
	begun  bool
	// bodyRead is true once all of the request has been read.
	bodyRead bool
}

// A handler answers one route. An error that it returns becomes the reply, or ends one that has begun.
type handler func(*exchange) error

// New returns the handler for all sandboxes. It checks each request's token or signature itself.
func New(sandboxes Sandboxes, bodies *jsonbody.Budget, log *slog.Logger) http.Handler {
	s := &server{sandboxes: sandboxes, bodies: bodies, log: log}
	mux := http.NewServeMux()
	for method, handle := range map[string]handler{
		"process.Process/List":       unary(listProcesses),
		"process.Process/SendInput":  unary(sendInput),
		"process.Process/CloseStdin": unary(closeStdin),
		"process.Process/SendSignal": unary(sendSignal),
		"process.Process/Update":     unary(resizeTerminal),

		"filesystem.Filesystem/Stat":    unary(stat),
		"filesystem.Filesystem/ListDir": unary(listDirectory),
		"filesystem.Filesystem/MakeDir": unary(makeDirectory),
		"filesystem.Filesystem/Move":    unary(move),
		"filesystem.Filesystem/Remove":  unary(remove),

		"filesystem.Filesystem/CreateWatcher":    unary(createWatcher),
		"filesystem.Filesystem/GetWatcherEvents": unary(readWatcher),
		"filesystem.Filesystem/RemoveWatcher":    unary(removeWatcher),
	} {
		mux.Handle("POST /"+method, s.serve(unaryCall, s.admitCall, handle))
	}
	for method, handle := range map[string]handler{
		"process.Process/Start":          serverStream(startProcess),
		"process.Process/Connect":        serverStream(connectProcess),
		"process.Process/StreamInput":    streamInput,
		"filesystem.Filesystem/WatchDir": serverStream(streamWatch),
	} {
		mux.Handle("POST /"+method, s.serve(streamCall, s.admitCall, handle))
	}
	mux.Handle("GET /files", s.serve(plainHTTP, s.admitTransfer, download))
	mux.Handle("POST /files", s.serve(plainHTTP, s.admitTransfer, upload))
	mux.Handle("GET /health", s.serve(plainHTTP, s.admitCall, func(x *exchange) error {
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	}))
	mux.HandleFunc("OPTIONS /", preflight)
	mux.Handle("/", s.serve(unaryCall, s.admitCall, func(x *exchange) error {
		return proto.CodeUnsupported.Errorf("cannot serve %s %.200q: Bulkhead does not offer that part of E2B's envd", x.r.Method, x.r.URL.Path)
	}))
	return mux
}

func (s *server) serve(p protocol, admit, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{w: w, r: r, ctx: r.Context(), protocol: p, bodies: s.bodies, bodyRead: r.ContentLength == 0}
		// Access rests on a token or a signature, and never on a cookie, so a page of any origin may call.
		w.Header().Set("Access-Control-Allow-Origin", "*")
		if p == streamCall {
			x.stream = newReplyStream(w, r)
			defer x.stream.close()
		}
		err := admit(x)
		if err == nil {
			err = handle(x)
		}
		if err != nil {
			s.fail(x, err)
		} else if p == streamCall {
			x.stream.end(nil)
		}
	}
}

// admitCall opens the sandbox by its token. The user's name comes as that of basic authentication.
func (s *server) admitCall(x *exchange) error {
	user, _, _ := x.r.BasicAuth()
	return s.open(x, x.r.Header.Get(headerSandbox), x.r.Header.Get(headerToken), user)
}

func (s *server) open(x *exchange, id, token, user string) (err error) {
	if id == "" {
		return proto.CodeUnauthorized.Errorf("cannot tell which sandbox the request is for").
			WithHint("send the headers %s and %s, or use a signed URL", headerSandbox, headerToken)
	}
	x.box, err = s.sandboxes.Open(x.r, id, token)
	x.user = cmp.Or(user, x.box.User)
	return err
}

func preflight(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
}

// fromHome turns a path in which "~" means the user's home into one that is relative to that home.
// An empty path means the template's directory.
func (x *exchange) fromHome(path string) string {
	path = cmp.Or(path, x.box.WorkDir)
	if path == "~" || strings.HasPrefix(path, "~/") {
		return cmp.Or(strings.TrimLeft(path[1:], "/"), ".")
	}
	return path
}
