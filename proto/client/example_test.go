package client_test

// These examples need a supervisor, so TestClientExamples in e2e runs them, in
// this order, and holds each to the comment that says what it prints.

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// Create a sandbox, and run a script in it. The other examples use this sandbox.
func Example() {
	ctx := context.Background()
	c, err := client.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	spec := proto.Spec{Name: "box", Image: "python:3.13", Limits: proto.Limits{Memory: 128 << 20}, Network: proto.NetworkNone}
	if _, err := c.Create(ctx, spec); err != nil {
		log.Fatal(err)
	}
	box := c.Sandbox("box")
	if _, err := box.WriteFile(ctx, proto.FileQuery{Path: "hello.py"}, strings.NewReader("print(6 * 7)")); err != nil {
		log.Fatal(err)
	}
	result, err := box.Exec(ctx, proto.ExecRequest{Argv: []string{"python3", "hello.py"}, Timeout: proto.MillisOf(time.Minute)})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Outcome, " ", result.ExitStatus(), ": ", result.Stdout)
	// Prints:
	// exited 0: 42
}

// A failure has a code to test for, a cause and a next step.
func Example_errors() {
	_, err := must(client.FromEnv()).Sandbox("absent").Status(context.Background())
	if errors.Is(err, proto.CodeSandboxNotFound) {
		fmt.Println(err)
		fmt.Fprintln(os.Stderr, "hint:", proto.ErrorOf(err).Hint)
	}
	// Prints:
	// cannot find a sandbox named "absent"
}

// A session keeps its directory, variables and functions.
func ExampleAgent_Exec_session() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	must(box.Exec(ctx, proto.ExecRequest{Session: "dev", Script: "cd /tmp; greet() { echo hello from $PWD; }"}))
	fmt.Print(must(box.Exec(ctx, proto.ExecRequest{Session: "dev", Script: "greet"})).Stdout)
	// Prints:
	// hello from /tmp
}

// A command with an id runs once, however often it is sent. So a caller that lost
// its connection can simply ask again.
func ExampleAgent_Exec_retry() {
	box := must(client.FromEnv()).Sandbox("box")
	req := proto.ExecRequest{ID: "step-17", Script: "echo ran >> tally; wc -l < tally"}
	for range 2 {
		fmt.Print(must(box.Exec(context.Background(), req)).Stdout)
	}
	// Prints:
	// 1
	// 1
}

// A stream carries all of a command's input and output, as it comes.
func ExampleAgent_Stream() {
	box := must(client.FromEnv()).Sandbox("box")
	stream := must(box.Stream(context.Background(), proto.ExecRequest{Argv: []string{"sort"}, OpenStdin: true}))
	defer stream.Close()
	go func() {
		// A stream that breaks shows in Copy.
		_, _ = io.Copy(stream, strings.NewReader("pear\napple\n"))
		_ = stream.CloseStdin()
	}()
	fmt.Println(must(stream.Copy(os.Stdout, os.Stderr)).Outcome)
	// Prints:
	// apple
	// pear
	// exited
}

// Start a server in the background, wait until it says that it is ready, and talk to it.
func ExampleAgent_Detach() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	server := must(box.Detach(ctx, proto.ExecRequest{Argv: []string{"python3", "-u", "-m", "http.server"}}))
	ready := must(box.Expect(ctx, server.ID, proto.ExpectRequest{Patterns: []string{`port \d+ `}, Timeout: proto.MillisOf(time.Minute)}))
	fmt.Println(strings.TrimSpace(ready.Match))

	tunnel := must(box.DialPort(ctx, 8000))
	defer tunnel.Close()
	must(io.WriteString(tunnel, "GET /hello.py HTTP/1.0\r\n\r\n"))
	_, body, _ := strings.Cut(string(must(io.ReadAll(tunnel))), "\r\n\r\n")
	fmt.Println(body)

	fmt.Println(must(box.Kill(ctx, server.ID, proto.KillRequest{})).Result.Outcome)
	// Prints:
	// port 8000
	// print(6 * 7)
	// canceled
}

// A command that runs out of memory is a result, and a diagnosis names it.
func ExampleSandbox_Diagnose() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	result := must(box.Exec(ctx, proto.ExecRequest{Argv: []string{"tail", "/dev/zero"}}))
	fmt.Println(result.Outcome, result.LimitsHit)

	finding := must(box.Diagnose(ctx, proto.DiagnoseQuery{})).Findings[0]
	fmt.Println(finding.Cause, "by", finding.Suspects[0].Command)
	// Prints:
	// oom_killed [memory]
	// oom by tail /dev/zero
}

// What was done in a sandbox stays readable after it is deleted.
func ExampleSandbox_Delete() {
	ctx := context.Background()
	box := must(client.FromEnv()).Sandbox("box")
	must(box.Delete(ctx))
	for _, call := range must(box.History(ctx, proto.TimelineQuery{Kinds: []string{"exec"}, Last: 1})) {
		fmt.Println(call.Summary, "->", call.Result.Outcome)
	}
	// Prints:
	// tail /dev/zero -> oom_killed
}
