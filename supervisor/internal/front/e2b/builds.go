package e2b

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/supervisor/internal/work/e2b/templates"
)

// logPage is how many entries of a log one status has. Clients ask until they get none.
const logPage = 1000

func (s *Server) requestBuild(x *exchange) error {
	var req struct {
		Name     string   `json:"name"`
		Alias    string   `json:"alias"`
		Tags     []string `json:"tags"`
		CPUCount int32    `json:"cpuCount"`
		MemoryMB int32    `json:"memoryMB"`
		// MinFreeDiskMB is a wish that E2B too may leave unmet. A sandbox has the host's disk, or the default limit.
		MinFreeDiskMB int32 `json:"minFreeDiskMb"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	// Docker refuses a limit of more processors than there are.
	limits := proto.Limits{CPUs: float64(min(int(req.CPUCount), runtime.NumCPU())), Memory: int64(req.MemoryMB) << 20}
	build, err := s.Builder.Request(x.client, cmp.Or(req.Name, req.Alias), req.Tags, limits)
	if err != nil {
		return err
	}
	return x.reply(http.StatusAccepted, struct {
		TemplateID string   `json:"templateID"`
		BuildID    string   `json:"buildID"`
		Public     bool     `json:"public"`
		Names      []string `json:"names"`
		Aliases    []string `json:"aliases"`
		Tags       []string `json:"tags"`
	}{TemplateID: build.Name, BuildID: build.ID, Names: []string{build.Name}, Aliases: []string{build.Name}, Tags: build.Tags})
}

// grantUpload returns an address that needs no API key, since the SDKs send none there.
func (s *Server) grantUpload(x *exchange) error {
	if err := x.client.May(proto.RouteCreateSnapshot); err != nil {
		return err
	}
	grant, present, err := s.Builder.Uploads.Grant(x.r.PathValue("hash"))
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "http", Host: x.r.Host, Path: x.r.URL.Path, RawQuery: "grant=" + grant}
	if x.r.TLS != nil || x.r.Header.Get("X-Forwarded-Proto") == "https" {
		address.Scheme = "https"
	}
	return x.reply(http.StatusCreated, struct {
		Present bool   `json:"present"`
		URL     string `json:"url"`
	}{present, address.String()})
}

func (s *Server) upload(x *exchange) error {
	return s.Builder.Uploads.Put(x.r.PathValue("hash"), x.r.URL.Query().Get("grant"), x.r.Body, x.r.ContentLength)
}

// A step that is forced makes the whole build run, since no single step is cached.
type step struct {
	Type      string   `json:"type"`
	Args      []string `json:"args"`
	FilesHash string   `json:"filesHash"`
	Force     bool     `json:"force"`
}

// UnmarshalJSON passes over the fields in which the SDKs note how they packed a step's files.
func (s *step) UnmarshalJSON(data []byte) error {
	type lenient step
	return json.Unmarshal(data, (*lenient)(s))
}

func (s *Server) startBuild(x *exchange) error {
	var req struct {
		FromImage    string           `json:"fromImage"`
		FromTemplate string           `json:"fromTemplate"`
		Registry     *json.RawMessage `json:"fromImageRegistry"`
		Steps        []step           `json:"steps"`
		StartCmd     string           `json:"startCmd"`
		ReadyCmd     string           `json:"readyCmd"`
		Force        bool             `json:"force"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	if req.Registry != nil {
		return notOffered("a registry's credentials in a template", "run `docker login` as the supervisor's user")
	}
	recipe := templates.Recipe{FromImage: req.FromImage, FromTemplate: req.FromTemplate, Start: req.StartCmd, Ready: req.ReadyCmd, Force: req.Force}
	for _, step := range req.Steps {
		recipe.Steps = append(recipe.Steps, templates.Step{Type: templates.StepType(strings.ToUpper(step.Type)), Args: step.Args, FilesHash: step.FilesHash})
		recipe.Force = recipe.Force || step.Force
	}
	if err := s.Builder.Start(x.ctx, x.client, x.r.PathValue("build"), recipe); err != nil {
		return err
	}
	return x.reply(http.StatusAccepted, struct{}{})
}

type logEntry struct {
	Time    time.Time       `json:"timestamp"`
	Level   templates.Level `json:"level"`
	Step    string          `json:"step,omitempty"`
	Message string          `json:"message"`
}

type buildFailure struct {
	Message string `json:"message"`
	Step    string `json:"step,omitempty"`
}

func (s *Server) buildStatus(x *exchange) error {
	offset, offsetErr := x.number("logsOffset", 0)
	build, err := s.Builder.Get(x.client, x.r.PathValue("build"))
	if err = cmp.Or(offsetErr, err); err != nil {
		return err
	}
	reply := struct {
		TemplateID string           `json:"templateID"`
		BuildID    string           `json:"buildID"`
		Status     templates.Status `json:"status"`
		Lines      []string         `json:"logs"`
		Entries    []logEntry       `json:"logEntries"`
		Reason     buildFailure     `json:"reason,omitzero"`
	}{build.Name, build.ID, build.Status, []string{}, []logEntry{}, buildFailure{build.Failure, build.Step}}
	entries := build.Log.Entries[min(offset, int64(len(build.Log.Entries))):]
	for _, entry := range entries[:min(len(entries), logPage)] {
		reply.Lines, reply.Entries = append(reply.Lines, entry.Message), append(reply.Entries, logEntry(entry))
	}
	return x.reply(http.StatusOK, reply)
}
