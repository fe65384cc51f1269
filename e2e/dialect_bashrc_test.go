package e2e

import (
	"net/http"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/e2e/harness"
)

func TestDialectSessionsReadBashrc(t *testing.T) {
	t.Parallel()
	agent := harness.StartAgent(t, harness.SWEBench, harness.AgentOptions{Token: dialectToken})
	rex := dialectClient{agent, http.Header{"Content-Type": {"application/json"}, "X-API-Key": {dialectToken}}}
	opens := func(d dialectClient, session, fields, printed string) {
		t.Helper()
		d.expect(t, "POST /create_session", `{"session_type":"bash","session":"`+session+`"`+fields+`}`, 200, `output=""`)
		d.expect(t, "POST /run_in_session", `{"action_type":"bash","session":"`+session+`","command":"echo $PATH $OWN"}`, 200, "output~"+printed)
	}
	opens(rex, "rex", "", `^"/opt/env/bin:`)
	opens(rex.with("sandbox_id", ""), "rock", "", `^"/opt/env/bin:`)

	// A slow ~/.bashrc is read first, and does not use up the time that a client allows for its own files.
	agent.Sh(t, `echo 'sleep 2.1; OWN=bashrc' >>~/.bashrc; echo 'OWN=$OWN-own' >/tmp/own`)
	opens(rex, "slow", `,"startup_source":["/tmp/own"],"startup_timeout":2`, " bashrc-own")

	agent.Sh(t, "rm ~/.bashrc")
	opens(rex, "none", "", `^"/usr`)
}
