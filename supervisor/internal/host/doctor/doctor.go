// Package doctor checks what a supervisor needs of its host, and names the fix for what is amiss.
package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-sandbox/bulkhead/internal/human"
	"github.com/bulkhead-sandbox/bulkhead/internal/version"
	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/backend/driver"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/host/config"
)

const (
	minToken   = 16
	renewAhead = 14 * 24 * time.Hour
)

// Options are the parts of a supervisor that a Doctor looks at.
type Options struct {
	Config *config.Config
	// Engine checks the engine, its limits and the agent.
	Engine func(context.Context) []proto.Check
	// OpenTrial opens the engine on which a sandbox is tried.
	OpenTrial func() (TrialEngine, error)
	// Alive returns nil while the supervisor's loops make progress.
	Alive func() error
	Store Store
	// Problems are what keeps the record from being whole.
	Problems func() []string
}

// A Doctor examines one supervisor.
type Doctor struct {
	Options
	// trialSlot is held for a trial, since each removes what it finds of an earlier one.
	trialSlot chan struct{}
}

// New returns a Doctor.
func New(options Options) *Doctor {
	return &Doctor{Options: options, trialSlot: make(chan struct{}, 1)}
}

// Examine runs every check. For a caller that may change nothing, it makes no sandbox.
func (d *Doctor) Examine(ctx context.Context, readOnly bool) []proto.Check {
	checks := append([]proto.Check{d.supervisor()}, d.Engine(ctx)...)
	switch {
	case slices.ContainsFunc(checks, func(c proto.Check) bool { return c.Status == proto.CheckFailed }):
		checks = append(checks, verdict("sandbox", proto.CheckWarning, "mend what failed above, and run `bulkhead doctor` again", "none was tried"))
	case readOnly:
		checks = append(checks, verdict("sandbox", proto.CheckWarning, "run `bulkhead doctor` with a token that gives full access", "none was tried, since this token is read-only"))
	default:
		checks = append(checks, d.prove(ctx)...)
	}
	return append(checks,
		capacity(readHostLimits(d.Config.Driver == config.Docker)), permissions(d.Config), access(d.Config, time.Now()), disk(d.Config.StateDir),
		recording(d.Problems(), d.Store.CheckRecord(ctx), d.Store.DamagedRecords()))
}

func verdict(name string, status proto.CheckStatus, hint, format string, args ...any) proto.Check {
	return proto.Check{Name: name, Status: status, Message: fmt.Sprintf(format, args...), Hint: hint}
}

func (d *Doctor) supervisor() proto.Check {
	const name = "supervisor"
	if err := d.Alive(); err != nil {
		return verdict(name, proto.CheckFailed, "restart it, which disturbs no sandbox: `sudo systemctl restart bulkhead`", "%v", err)
	}
	return verdict(name, proto.CheckOK, "", "version %s keeps the namespace %s on %s", version.String(), d.Config.Sandbox.Namespace, d.Config.Driver)
}

func permissions(c *config.Config) proto.Check {
	const name = "permissions"
	for _, dir := range []string{c.StateDir, c.RunDir} {
		// A run directory is made when it is needed.
		if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil && (dir == c.StateDir || !os.IsNotExist(err)) {
			return verdict(name, proto.CheckFailed, fmt.Sprintf("sudo chown -R %d %s", os.Geteuid(), human.Quote(dir)), "cannot write to %s: %v", dir, err)
		}
	}
	type rule struct {
		path, harm, fix string
		forbidden       fs.FileMode
	}
	rules := []rule{
		{c.StateDir, "others may replace the agent and the records in", "go-w", 0o022},
		{c.File, "any user may change the settings in", "o-w", 0o002},
		{c.Access.TokenFile, "any user may use the tokens in", "o-rw", 0o006},
		{c.Access.ReadOnlyTokenFile, "any user may use the tokens in", "o-rw", 0o006},
		{c.Access.TLSKey, "any user may use the private key in", "o-rw", 0o006},
	}
	for _, address := range c.Listen {
		if address.Network == "unix" {
			rules = append(rules, rule{address.Address, "any user may become root through", "o-rw", 0o002})
		}
	}
	for _, r := range rules {
		// A device, such as /dev/null for a config file, is meant to be open.
		if info, err := os.Stat(r.path); err == nil && info.Mode()&r.forbidden != 0 && info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) == 0 {
			return verdict(name, proto.CheckWarning, "sudo chmod "+r.fix+" "+human.Quote(r.path), "%s %s", r.harm, r.path)
		}
	}
	return verdict(name, proto.CheckOK, "", "%s can be written, and no socket or secret is open to all users", c.StateDir)
}

func access(c *config.Config, now time.Time) proto.Check {
	const name = "access"
	var open []string
	for _, address := range c.Listen {
		if address.Network != "tcp" {
			continue
		}
		open = append(open, address.Address)
		host, _, _ := net.SplitHostPort(address.Address)
		if c.Access.TLS == nil && host != "localhost" && !net.ParseIP(host).IsLoopback() {
			return verdict(name, proto.CheckWarning, "set tls_cert and tls_key, or listen on 127.0.0.1", "tokens reach %s unencrypted", address)
		}
	}
	if len(open) == 0 {
		return verdict(name, proto.CheckOK, "", "only through a unix socket")
	}
	if slices.ContainsFunc(slices.Concat(c.Access.Tokens, c.Access.ReadOnlyTokens), func(token string) bool { return len(token) < minToken }) {
		return verdict(name, proto.CheckWarning, "make one with `openssl rand -hex 32`", "a token of fewer than %d characters can be guessed", minToken)
	}
	if c.Access.TLS != nil {
		const renew = "renew it, then run `sudo systemctl restart bulkhead`"
		switch end := c.Access.TLS.Certificates[0].Leaf.NotAfter; {
		case now.After(end):
			return verdict(name, proto.CheckFailed, renew, "the certificate %s expired on %s", c.Access.TLSCert, end.Format(time.DateOnly))
		case now.Add(renewAhead).After(end):
			return verdict(name, proto.CheckWarning, renew, "the certificate %s expires on %s", c.Access.TLSCert, end.Format(time.DateOnly))
		}
	}
	return verdict(name, proto.CheckOK, "", "%s needs a token", strings.Join(open, ", "))
}

func disk(dir string) proto.Check {
	check, err := driver.CheckFreeSpace("disk", dir, "free some space there, or lower the budgets under [history] and [recorder] in the config file")
	if err != nil {
		return verdict("disk", proto.CheckFailed, "check that it is mounted", "%v", err)
	}
	return check
}
