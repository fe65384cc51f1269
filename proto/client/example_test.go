package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/bulkhead-sandbox/bulkhead/proto"
	"github.com/bulkhead-sandbox/bulkhead/proto/client"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Create a sandbox, run a script in it, and remove it.
func Example() {
	ctx := context.Background()
	c := must(client.FromEnv())
	must(c.Create(ctx, proto.Spec{Name: "box", Image: "python:3.13", Limits: proto.Limits{Memory: 256 << 20}}))
	box := c.Sandbox("box")

	must(box.WriteFile(ctx, proto.FileQuery{Path: "hello.py"}, strings.NewReader("print(6 * 7)")))
	result := must(box.Exec(ctx, proto.ExecRequest{Argv: []string{"python3", "hello.py"}, Timeout: proto.MillisOf(time.Minute)}))
	fmt.Println(result.Outcome, result.ExitStatus(), result.Stdout, result.Message)

	must(box.Delete(ctx))
}

// A session keeps its directory, variables and functions.
func ExampleAgent_Exec_session() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	must(box.Exec(ctx, proto.ExecRequest{Session: "main", Script: "cd /tmp; greet() { echo hello from $PWD; }"}))
	fmt.Print(must(box.Exec(ctx, proto.ExecRequest{Session: "main", Script: "greet"})).Stdout)
}

// A command with an id runs once, however often it is sent.
func ExampleAgent_Exec_retry() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	req := proto.ExecRequest{ID: "step-17", Script: "make install"}
	result, err := box.Exec(ctx, req)
	if errors.Is(err, proto.CodeUnreachable) {
		result, err = box.Exec(ctx, req)
	}
	if must(result, err).Outcome == proto.OutcomeLost {
		for _, finding := range must(box.Diagnose(ctx, proto.DiagnoseQuery{})).Findings {
			fmt.Println(finding.Cause, finding.Summary)
		}
	}
}

// A stream carries all of a command's output, as it comes.
func ExampleAgent_Stream() {
	box := must(client.FromEnv()).Sandbox("box")
	stream := must(box.Stream(context.Background(), proto.ExecRequest{Argv: []string{"make", "test"}}))
	defer stream.Close()
	fmt.Println(must(stream.Copy(os.Stdout, os.Stderr)).ExitStatus())
}

// Start a server in the background, and wait until it says that it is ready.
func ExampleAgent_Expect() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	server := must(box.Detach(ctx, proto.ExecRequest{Argv: []string{"python3", "-u", "-m", "http.server"}}))
	reply := must(box.Expect(ctx, server.ID, proto.ExpectRequest{Patterns: []string{`port \d+`}, Timeout: proto.MillisOf(time.Minute)}))
	fmt.Println(reply.Match)
	must(box.Kill(ctx, server.ID, proto.KillRequest{}))
}
