package daemon

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParseFlags(t *testing.T) {
	token := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(token, []byte("\ufeffsecret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c, err := ParseFlags(strings.Fields("--listen a --listen=b --stop-signal SIGRTMIN+3 --stop-grace 7 --token-file "+token+" -- sh --listen"), io.Discard)
	if err != nil || !slices.Equal(c.Listen, []string{"a", "b"}) || c.StopSignal != 37 || c.StopGrace != 7*time.Second ||
		c.Token != "secret" || !slices.Equal(c.Main, []string{"sh", "--listen"}) {
		t.Errorf("got %+v, %v", c, err)
	}
	for _, args := range []string{"--stop-signal KILL", "--log-budget 1k", "--pressure NaN", "--token-file /dev/null", "--nope"} {
		if _, err := ParseFlags(strings.Fields(args), io.Discard); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestTCPNeedsAToken(t *testing.T) {
	if _, err := new(agent).open("tcp://127.0.0.1:0"); err == nil || !strings.Contains(err.Error(), tokenVariable) {
		t.Errorf("got %v", err)
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	t.Chdir(t.TempDir())
	first, err := listenUnix("s")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := listenUnix("s"); err == nil {
		t.Error("took over a live socket")
	}
	_ = os.Rename("s", "dead")
	_ = first.Close()
	if second, err := listenUnix("dead"); err != nil || second.Close() != nil {
		t.Errorf("a dead socket gave %v", err)
	}
	_ = os.WriteFile("file", nil, 0o600)
	if _, err := listenUnix("file"); err == nil {
		t.Error("replaced a file")
	}
}
