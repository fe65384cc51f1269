package compat

import (
	"context"
	"encoding/base64"
	"io"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/api"
	"github.com/bulkhead-sandbox/bulkhead/internal/background"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

// A backend gives the agent's own services the shape of the client, for one request.
type backend struct {
	native  *api.Services
	replies replyMemory
	call    *api.Call
}

// Exec returns once there is memory for the reply, and keeps that until the reply is sent.
func (b backend) Exec(ctx context.Context, req proto.ExecRequest) (*proto.Result, error) {
	req.MaxOutput = b.replies.maxOutput()
	ended, result, err := b.native.Commands.Exec(ctx, req, b.native.Sessions)
	if err != nil {
		return nil, err
	}
	err = b.replies.takeForOutput(b.call, len(result.Stdout)+len(result.Stderr))
	b.call.AfterReply(func() { b.native.Commands.Release(ended, err == nil) })
	if err != nil {
		return nil, err
	}
	if result.Encoding == proto.EncodingBase64 {
		// The registry leaves encoding to whoever sends the result.
		for _, text := range []*string{&result.Stdout, &result.Stderr, &result.StdoutTail, &result.StderrTail} {
			*text = base64.StdEncoding.EncodeToString([]byte(*text))
		}
	}
	return result, nil
}

func (b backend) Detach(ctx context.Context, req proto.ExecRequest) (*proto.Command, error) {
	return b.native.Commands.Detach(ctx, req, b.native.Sessions)
}

func (b backend) Command(ctx context.Context, id string, q proto.CommandQuery) (*proto.Command, error) {
	return b.native.Commands.Command(ctx, id, q)
}

func (b backend) Commands(context.Context) (commands []proto.Command, err error) {
	for _, command := range b.native.Commands.Commands() {
		commands = append(commands, *command)
	}
	return commands, nil
}

func (b backend) Expect(ctx context.Context, id string, req proto.ExpectRequest) (*proto.ExpectReply, error) {
	return b.native.Commands.Expect(ctx, id, req)
}

func (b backend) SendInput(ctx context.Context, id string, req proto.InputRequest) error {
	return b.native.Commands.SendInput(ctx, id, req)
}

func (b backend) CreateSession(ctx context.Context, req proto.SessionRequest) (*proto.Session, error) {
	return b.native.Sessions.Create(ctx, req)
}

func (b backend) Sessions(context.Context) ([]proto.Session, error) {
	return b.native.Sessions.List(), nil
}

func (b backend) InterruptSession(_ context.Context, name string) (*proto.Session, error) {
	return b.native.Sessions.Interrupt(name)
}

func (b backend) CloseSession(_ context.Context, name string) error {
	return b.native.Sessions.Close(name)
}

// ReadFile reports a failure through the reader, whose closing ends the read.
func (b backend) ReadFile(ctx context.Context, q proto.FileQuery) (io.ReadCloser, error) {
	r, w := io.Pipe()
	background.Go(func() {
		err := io.ErrUnexpectedEOF // stands if the read panics
		defer func() { w.CloseWithError(err) }()
		err = b.native.Files.Read(context.WithoutCancel(ctx), q, w)
	})
	return r, nil
}

func (b backend) WriteFile(ctx context.Context, q proto.FileQuery, content io.Reader) (*proto.FileInfo, error) {
	return b.native.Files.Write(ctx, q, content)
}

func (b backend) StatFile(ctx context.Context, q proto.FileQuery) (*proto.FileInfo, error) {
	return b.native.Files.Stat(ctx, q)
}

func (b backend) Upload(ctx context.Context, q proto.FileQuery, archive io.Reader) error {
	return b.native.Files.Upload(ctx, q, archive)
}

func (b backend) Processes(context.Context) ([]proto.Process, error) {
	return b.native.Monitor.Processes()
}

func (b backend) Resources(context.Context) (*proto.Resources, error) {
	return new(b.native.Monitor.Status().Resources), nil
}
