package history

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const (
	// minSecret is the length from which a value is masked in output too. Shorter
	// ones, such as 1 or true, are in all output by chance.
	minSecret = 8
	// maxSecrets bounds the values that a Mask carries from one call to the next.
	maxSecrets = 256
)

// A Mask hides environment values in the calls of one history: in each request's env, and
// in output. It remembers the values that it has seen, since a session prints them later.
// A command's own text is left as it was typed.
type Mask struct{ secrets []string }

// NewMask returns a mask for a sandbox with the given environment.
func NewMask(env map[string]string) *Mask {
	return &Mask{secrets: withSecrets(nil, env)}
}

// MaskEnv returns env with every value hidden.
func MaskEnv(env map[string]string) map[string]string {
	masked := maps.Clone(env)
	for name := range masked {
		masked[name] = proto.Masked
	}
	return masked
}

// Apply returns call as it may be shown.
func (m *Mask) Apply(call proto.Call) proto.Call {
	secrets := m.secrets
	var fields map[string]json.RawMessage
	var env map[string]string
	if bytes.Contains(call.Request, []byte(`"env"`)) && json.Unmarshal(call.Request, &fields) == nil && json.Unmarshal(fields["env"], &env) == nil {
		fields["env"], _ = json.Marshal(MaskEnv(env)) // both were just decoded
		call.Request, _ = json.Marshal(fields)
		if secrets = withSecrets(secrets, env); len(secrets) <= maxSecrets {
			m.secrets = secrets
		}
	}
	if len(secrets) == 0 {
		return call
	}
	call.Response = hide(call.Response, secrets)
	if call.Result != nil {
		stdout, stderr := OutputsOf(call.Result)
		for _, part := range []*[]byte{&stdout.Head, &stdout.Tail, &stderr.Head, &stderr.Tail} {
			*part = []byte(hide(string(*part), secrets))
		}
		call.Result = WithOutputs(call.Result, stdout, stderr, call.Result.Encoding)
	}
	return call
}

// Hide returns text without the values that m knows.
func (m *Mask) Hide(text string) string { return hide(text, m.secrets) }

func hide(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, proto.Masked)
	}
	return text
}

// withSecrets puts the longest first, so that one that holds another is hidden whole.
func withSecrets(secrets []string, env map[string]string) []string {
	secrets = slices.Clone(secrets)
	for _, value := range env {
		if len(value) >= minSecret {
			secrets = append(secrets, value)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.Compact(secrets)
}
