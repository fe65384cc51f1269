package sim

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func TestASlowClientHoldsUpNothing(t *testing.T) {
	t.Parallel()
	content := strings.Repeat("x", 4*largeFile)
	slow := func(ctx context.Context, r io.Reader) io.Reader { return slowReader{ctx, r, 30 * time.Second} }
	for name, transfer := range map[string]func(context.Context, *client.Sandbox){
		"backup": func(ctx context.Context, box *client.Sandbox) {
			if backup, err := box.Backup(ctx); err == nil {
				_, _ = io.Copy(io.Discard, slow(ctx, backup))
				_ = backup.Close()
			}
		},
		"upload": func(ctx context.Context, box *client.Sandbox) {
			_, _ = box.WriteFile(ctx, proto.FileQuery{Path: "slow"}, slow(ctx, strings.NewReader(content)))
		},
		"restore": func(ctx context.Context, box *client.Sandbox) {
			_ = box.Restore(ctx, slow(ctx, archiveOf(map[string]string{"slow": content})))
		},
	} {
		t.Run(name, func(t *testing.T) {
			scripted(t, func(s *script) {
				box := s.create(proto.Spec{Name: "a"})
				must(box.WriteFile(s.Context(), proto.FileQuery{Path: "large"}, strings.NewReader(content)))(s.T)
				ctx, leave := context.WithCancel(s.Context())
				defer leave()
				begin := func() {
					ended := make(chan struct{})
					go func() {
						defer close(ended)
						transfer(ctx, box)
					}()
					select {
					case <-ended:
						s.Fatal("the transfer is not under way")
					case <-time.After(40 * time.Second):
					}
				}
				begin()
				s.engine.CrashAgent("a")
				s.await(box, 5*time.Second, restarted(1))
				begin()
				s.within(5*time.Second, box.Stop)
				s.within(time.Second, box.Start)
				begin()
				s.within(5*time.Second, box.Delete)
			})
		})
	}
}
