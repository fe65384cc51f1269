package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/calls"
)

const (
	headerTimeout = 30 * time.Second
	// idleTimeout is longer than a client's, so that the client is the one to close.
	idleTimeout = 2 * time.Minute
	maxHeader   = 64 << 10
	// When the supervisor stops, calls get finishGrace to end by themselves, and then
	// interruptGrace to tell their callers.
	finishGrace    = 500 * time.Millisecond
	interruptGrace = 2 * time.Second
)

// Serve answers on the listeners until ctx ends, and closes them. Commands that callers are
// waiting for then go on in their sandboxes.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	requests, interrupt := context.WithCancelCause(context.WithoutCancel(ctx))
	defer interrupt(calls.ErrStopping)
	server := &http.Server{
		Handler:           http.HandlerFunc(s.dispatch),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeader,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnContext:       withPeer,
		// net/http logs only failed handshakes, which anyone can cause.
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
	}
	group, running := errgroup.WithContext(ctx)
	for _, listener := range listeners {
		group.Go(func() error {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("cannot serve on %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}
	<-running.Done()

	grace, cancel := context.WithTimeout(requests, finishGrace)
	defer cancel()
	_ = server.Shutdown(grace) // The requests that are left are interrupted.
	interrupt(calls.ErrStopping)
	s.active.wait(interruptGrace)
	_ = server.Close()
	return group.Wait()
}

// A Guest is another API on the same listeners. It authenticates its callers itself.
type Guest interface {
	// Claims reports whether a request is the guest's, which the native API then never sees.
	Claims(*http.Request) bool
	http.Handler
}

func (s *Server) dispatch(w http.ResponseWriter, r *http.Request) {
	if s.Guest == nil || !s.Guest.Claims(r) {
		s.mux.ServeHTTP(w, r)
		return
	}
	defer s.active.enter()()
	s.Guest.ServeHTTP(w, r)
}

// An activity counts the requests under way, including WebSockets, which net/http does not track.
type activity struct {
	mu    sync.Mutex
	count int
	idle  chan struct{}
}

func (a *activity) enter() (leave func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count++
	return a.leave
}

func (a *activity) leave() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.count--; a.count == 0 && a.idle != nil {
		close(a.idle)
		a.idle = nil
	}
}

func (a *activity) wait(limit time.Duration) {
	leave := a.enter()
	idle := make(chan struct{})
	a.mu.Lock()
	a.idle = idle
	a.mu.Unlock()
	leave()
	select {
	case <-idle:
	case <-time.After(limit):
	}
}
