package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
)

func TestTheFixForAnOpenSecretWorks(t *testing.T) {
	c := &config.Config{StateDir: t.TempDir(), RunDir: "/absent", File: os.DevNull}
	c.Access.TokenFile = filepath.Join(c.StateDir, "my tokens")
	if err := os.WriteFile(c.Access.TokenFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(c.Access.TokenFile, 0o644); err != nil {
		t.Fatal(err)
	}
	check := permissions(c)
	if out, err := exec.Command("sh", "-c", strings.TrimPrefix(check.Hint, "sudo ")).CombinedOutput(); check.Status != proto.CheckWarning || err != nil {
		t.Fatalf("got %+v, and its fix %s, %v", check, out, err)
	}
	if check := permissions(c); check.Status != proto.CheckOK {
		t.Errorf("after the fix: %+v", check)
	}
}

func TestVerdicts(t *testing.T) {
	now, strong := time.Now(), strings.Repeat("t", minToken)
	listening := func(address, token string, certificateLasts time.Duration) proto.Check {
		c := &config.Config{Listen: []config.Address{{Network: "tcp", Address: address}}, Access: config.Access{Tokens: []string{token}}}
		if certificateLasts != 0 {
			c.Access.TLS = &tls.Config{Certificates: []tls.Certificate{{Leaf: &x509.Certificate{NotAfter: now.Add(certificateLasts)}}}}
		}
		return access(c, now)
	}
	for want, checks := range map[proto.CheckStatus][]proto.Check{
		proto.CheckOK:      {listening("127.0.0.1:1", strong, 0), listening(":1", strong, 2*renewAhead), recording(nil, nil, nil)},
		proto.CheckWarning: {listening(":1", strong, 0), listening("[::1]:1", "short", 0), listening(":1", strong, time.Hour)},
		proto.CheckFailed:  {listening(":1", strong, -time.Hour), disk("/absent"), recording([]string{"full"}, nil, nil), recording(nil, os.ErrInvalid, nil), recording(nil, nil, []string{"aside"})},
	} {
		for _, check := range checks {
			if check.Status != want || (check.Hint == "") != (want == proto.CheckOK) {
				t.Errorf("got %+v, want %s", check, want)
			}
		}
	}
}
