package e2b

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type snapshotReply struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`

	position string
}

func (s *Server) takeSnapshot(x *exchange) error {
	var req struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	if req.Memory {
		return notOffered("snapshots of memory", "ask for one of the file system, or leave the choice out")
	}
	id, err := s.Sandboxes.Snapshot(x.ctx, x.client, x.id(), req.Name)
	if err != nil {
		return err
	}
	return x.reply(http.StatusCreated, snapshotReply{SnapshotID: id, Names: []string{id}})
}

func (s *Server) listSnapshots(x *exchange) error {
	sandbox, wanted := x.r.URL.Query().Get("sandboxID"), x.r.URL.Query().Get("name")
	list := []snapshotReply{}
	for _, e := range s.Templates.List(x.ctx) {
		for _, v := range e.Versions {
			var names []string
			for _, tag := range v.Tags {
				names = append(names, e.Name+":"+tag)
			}
			if v.Sandbox != "" && (sandbox == "" || sandbox == v.Sandbox) && (wanted == "" || wanted == e.Name || slices.Contains(names, wanted)) {
				list = append(list, snapshotReply{SnapshotID: names[0], Names: names, position: position(v.CreatedAt, v.ID)})
			}
		}
	}
	return replyPage(x, list, func(r snapshotReply) string { return r.position })
}

func (s *Server) deleteTemplate(x *exchange) error {
	return x.done(s.Templates.Delete(x.ctx, x.client, x.r.PathValue("template")))
}

// aliasOrTags serves two routes that [http.ServeMux] cannot tell apart.
func (s *Server) aliasOrTags(x *exchange) error {
	switch first, second := x.r.PathValue("first"), x.r.PathValue("second"); {
	case first == "aliases":
		return s.findAlias(x, second)
	case second == "tags":
		return s.listTags(x, first)
	}
	return noRoute(x)
}

func (s *Server) findAlias(x *exchange, name string) error {
	if !s.Templates.Exists(x.ctx, name) {
		return proto.CodeSnapshotNotFound.Errorf("cannot find the template %.220q", name)
	}
	return x.reply(http.StatusOK, struct {
		TemplateID string `json:"templateID"`
		Public     bool   `json:"public"`
	}{TemplateID: name})
}

func (s *Server) listTags(x *exchange, name string) error {
	type tagReply struct {
		Tag       string    `json:"tag"`
		BuildID   string    `json:"buildID"`
		CreatedAt time.Time `json:"createdAt"`
	}
	e, err := s.Templates.Get(name)
	if err != nil {
		return err
	}
	var reply []tagReply
	for _, v := range e.Versions {
		for _, tag := range v.Tags {
			reply = append(reply, tagReply{tag, v.ID, v.CreatedAt.UTC()})
		}
	}
	return x.reply(http.StatusOK, reply)
}

func (s *Server) addTags(x *exchange) error {
	var req struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	// A tag may come with its template's name.
	name, _, _ := strings.Cut(req.Target, ":")
	for i, tag := range req.Tags {
		req.Tags[i] = strings.TrimPrefix(tag, name+":")
	}
	id, err := s.Templates.Tag(x.ctx, x.client, req.Target, req.Tags)
	if err != nil {
		return err
	}
	return x.reply(http.StatusCreated, struct {
		BuildID string   `json:"buildID"`
		Tags    []string `json:"tags"`
	}{id, req.Tags})
}

func (s *Server) removeTags(x *exchange) error {
	var req struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := x.decode(&req); err != nil {
		return err
	}
	return x.done(s.Templates.Untag(x.ctx, x.client, req.Name, req.Tags))
}
