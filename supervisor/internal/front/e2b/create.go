package e2b

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/front/e2b/envd"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/netpolicy"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/sandboxes"
)

const (
	// clientID is a field that E2B no longer uses, and that its Python SDK still requires.
	clientID = "bulkhead"
	// maxKey is the longest Idempotency-Key, and maxMetadata bounds a sandbox's keys and values together.
	maxKey      = 255
	maxMetadata = 64 << 10
)

// cloudTemplates are E2B's own, by the feature that each stands for.
var cloudTemplates = map[string]string{"mcp-gateway": "MCP gateway", "code-interpreter-v1": "code interpreter", "desktop": "desktop"}

// seconds is a timeout that may be left out.
type seconds struct {
	Timeout *int32 `json:"timeout"`
}

func (s seconds) duration() time.Duration {
	if s.Timeout == nil {
		return sandboxes.DefaultTimeout
	}
	return time.Duration(*s.Timeout) * time.Second
}

// isFalse tells an option that is turned off from one that is left out.
func isFalse(option *bool) bool { return option != nil && !*option }

// An egress is the part of the network settings that can change while a sandbox runs.
type egress struct {
	AllowOut    []string                   `json:"allowOut,omitempty"`
	DenyOut     []string                   `json:"denyOut,omitempty"`
	Rules       map[string]json.RawMessage `json:"rules,omitempty"`
	EgressProxy *json.RawMessage           `json:"egressProxy,omitempty"`
	DNSServers  []string                   `json:"dnsServers,omitempty"`
}

func (e egress) policy(internet *bool) (netpolicy.Policy, error) {
	var err error
	switch {
	case len(e.Rules) > 0:
		err = notOffered("network.rules, which change a sandbox's requests", "run a proxy, and map a name to it with allow under [defaults]")
	case e.EgressProxy != nil:
		err = notOffered("network.egressProxy", "restrict the sandbox with allowOut and denyOut")
	case len(e.DNSServers) > 0:
		err = notOffered("network.dnsServers", "leave it out: the supervisor looks up the names that are allowed")
	}
	return netpolicy.Policy{Allow: e.AllowOut, Deny: e.DenyOut, Offline: isFalse(internet)}, err
}

type networkSettings struct {
	egress
	AllowPublicTraffic bool     `json:"allowPublicTraffic"`
	MaskRequestHost    string   `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []uint16 `json:"httpsPorts,omitempty"`
}

type createRequest struct {
	seconds
	TemplateID      string            `json:"templateID"`
	Metadata        map[string]string `json:"metadata"`
	EnvVars         map[string]string `json:"envVars"`
	Internet        *bool             `json:"allow_internet_access"`
	Network         networkSettings   `json:"network"`
	AutoPause       bool              `json:"autoPause"`
	AutoPauseMemory *bool             `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	VolumeMounts []json.RawMessage `json:"volumeMounts"`
	IAM          *json.RawMessage  `json:"iam"`
	// Secure changes nothing, since a sandbox always needs its token.
	Secure bool `json:"secure"`
	// MCP is only for E2B's information. The SDK itself starts the gateway, if the template has one.
	MCP json.RawMessage `json:"mcp"`
}

func (req createRequest) choices() (sandboxes.Choices, error) {
	c := sandboxes.Choices{
		Metadata: req.Metadata, Timeout: req.duration(), AtTimeout: proto.OpDelete, AutoResume: req.AutoResume.Enabled,
		Public: req.Network.AllowPublicTraffic, MaskHost: req.Network.MaskRequestHost, TLSPorts: slices.Compact(slices.Sorted(slices.Values(req.Network.HTTPSPorts))),
	}
	if req.AutoPause {
		if c.AtTimeout = proto.OpPause; isFalse(req.AutoPauseMemory) {
			c.AtTimeout = proto.OpStop
		}
	}
	metadata := 0
	for key, value := range c.Metadata {
		metadata += len(key) + len(value)
	}
	var err error
	switch {
	case len(req.VolumeMounts) > 0:
		err = errVolumes
	case req.IAM != nil:
		err = notOffered("iam, E2B's tokens for a workload's identity", "pass credentials as environment variables")
	case c.AutoResume && c.AtTimeout == proto.OpStop:
		err = proto.CodeInvalidRequest.Errorf("cannot resume by itself a sandbox whose pause keeps only its files").WithHint("leave out autoResume, and connect to it")
	case metadata > maxMetadata:
		err = proto.CodeTooLarge.Errorf("cannot take more than 64 KiB of metadata").WithHint("put that content in a file")
	case !httpguts.ValidHostHeader(maskedHost(c.MaskHost, "1")) || len(c.MaskHost) > maxKey:
		err = proto.CodeInvalidRequest.Errorf("cannot use %.200q as maskRequestHost", c.MaskHost).WithHint("write it like localhost:${PORT}")
	default:
		c.Network, err = req.Network.policy(req.Internet)
	}
	return c, err
}

// An identity is what every reply about a sandbox has.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
	Domain      string `json:"domain"`
	// The tokens are only for a caller with full access.
	EnvdAccessToken    string `json:"envdAccessToken,omitempty"`
	TrafficAccessToken string `json:"trafficAccessToken,omitempty"`
}

func (s *Server) identify(x *exchange, b sandboxes.Sandbox) identity {
	return identity{SandboxID: b.Name, TemplateID: b.Template, Alias: b.Template, ClientID: clientID, EnvdVersion: envd.Version, Domain: s.domain(x.r)}
}

func (s *Server) identifyWithTokens(x *exchange, b sandboxes.Sandbox) identity {
	reply := s.identify(x, b)
	if !x.client.ReadOnly {
		reply.EnvdAccessToken, reply.TrafficAccessToken = b.Token, b.TrafficToken
	}
	return reply
}

func (s *Server) create(x *exchange) error {
	var req createRequest
	if err := x.decode(&req); err != nil {
		return err
	}
	key := x.r.Header.Get("Idempotency-Key")
	choices, err := req.choices()
	if len(key) > maxKey {
		err = proto.CodeInvalidRequest.Errorf("cannot take an Idempotency-Key of more than %d bytes", maxKey)
	}
	if feature := cloudTemplates[req.TemplateID]; feature != "" && !s.Templates.Exists(x.ctx, req.TemplateID) {
		err = cmp.Or(err, error(notOffered("E2B's "+feature+" template", "build a template with the name "+req.TemplateID)))
	}
	if err != nil {
		return err
	}
	b, err := s.Sandboxes.Create(x.ctx, x.client, sandboxes.Request{Template: req.TemplateID, Env: req.EnvVars, Key: key, Choices: choices})
	if err != nil {
		return err
	}
	return x.reply(http.StatusCreated, s.identifyWithTokens(x, b))
}

func (s *Server) fork(x *exchange) error {
	req := struct {
		seconds
		Count int `json:"count"`
	}{Count: 1}
	if err := x.decode(&req); err != nil {
		return err
	}
	forks, err := s.Sandboxes.Fork(x.ctx, x.client, x.id(), req.Count, req.duration())
	if err != nil {
		return err
	}
	type outcome struct {
		Sandbox identity `json:"sandbox"`
	}
	reply := make([]outcome, len(forks))
	for i, b := range forks {
		reply[i].Sandbox = s.identifyWithTokens(x, b)
	}
	return x.reply(http.StatusCreated, reply)
}
