package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/bulkhead-sandbox/bulkhead/internal/ident"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

type forkInput struct {
	target
	Count  int               `json:"count,omitempty" jsonschema:"how many copies to make; default 1"`
	Labels map[string]string `json:"labels,omitempty" jsonschema:"labels to add to those of the sandbox"`
	ID     string            `json:"id,omitempty" jsonschema:"leave this out, unless a reply gave one to wait for"`
}

func (t *toolbox) fork(ctx context.Context, in forkInput) (string, error) {
	if in.ID == "" {
		in.ID = ident.New("fork")
	}
	ctx, cancel := context.WithTimeout(ctx, t.ReplyWithin)
	defer cancel()
	forks, err := t.box(in.target).Fork(ctx, proto.ForkRequest{ID: in.ID, Count: in.Count, Labels: t.withOwnLabels(in.Labels)})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Sprintf("The fork goes on. To wait for it, call fork_sandbox again with the same arguments and the id %s.", in.ID), nil
	}
	if err != nil {
		return "", err
	}
	names := make([]string, len(forks))
	var warnings []string
	for i, fork := range forks {
		names[i], warnings = fork.Name, fork.Warnings
	}
	made := fmt.Sprintf("These copies of %s are running: %s.", in.Sandbox, strings.Join(names, ", "))
	return strings.Join(append([]string{made}, warnings...), "\nWarning: "), nil
}
