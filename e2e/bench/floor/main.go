// Command floor is the benchmark's baseline: a bare fork and wait with two pipes.
// It prints each run's nanoseconds, and last those of all together.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os/exec"
	"sync"
	"time"
)

func main() {
	clients := flag.Int("clients", 1, "commands at once")
	runs := flag.Int("runs", 1, "commands for each client")
	flag.Parse()
	took := make([]time.Duration, *clients**runs)
	var all sync.WaitGroup
	began := time.Now()
	for client := range *clients {
		all.Go(func() {
			for run := range *runs {
				start := time.Now()
				cmd := exec.Command(flag.Arg(0), flag.Args()[1:]...) //nolint:noctx // a context would add to the floor
				cmd.Stdout, cmd.Stderr = drain{}, &drain{}
				if err := cmd.Run(); err != nil {
					log.Fatal(err)
				}
				took[client**runs+run] = time.Since(start)
			}
		})
	}
	all.Wait()
	total := time.Since(began)
	for _, d := range took {
		fmt.Println(d.Nanoseconds())
	}
	fmt.Println(total.Nanoseconds())
}

// A drain reads a pipe's worth at a time, into a buffer that it does not allocate anew.
type drain struct{}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func (drain) Write(p []byte) (int, error) { return len(p), nil }

func (drain) ReadFrom(r io.Reader) (total int64, err error) {
	buffer, _ := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	for err == nil {
		var n int
		n, err = r.Read(buffer[:])
		total += int64(n)
	}
	if err == io.EOF {
		err = nil
	}
	return total, err
}
