package output

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bulkhead-sandbox/bulkhead/agent/internal/memory"
	"github.com/bulkhead-sandbox/bulkhead/proto"
)

const plenty = 1 << 30

// outputShare returns a share that may take limit bytes.
func outputShare(limit int64) *memory.Share {
	of := func(size int64) *memory.Share {
		return memory.NewBudget(memory.Fixed(size), func() bool { return false }).Output
	}
	return of(limit + plenty - of(plenty).Limit())
}

func randomBytes(random *rand.Rand, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte(random.Uint32())
	}
	return p
}

func resultOf(l *Log) (r proto.Result) {
	l.Fill(&r)
	return r
}

func TestCapIsSharedBySize(t *testing.T) {
	for _, c := range []struct{ limit, stdout, stderr, keptOut, keptErr int }{
		{10, 10, 0, 10, 0}, {10, 11, 0, 10, 0}, {10, 0, 99, 0, 10}, {10, 7, 3, 7, 3},
		{10, 99, 2, 8, 2}, {10, 2, 99, 2, 8}, {10, 99, 99, 5, 5}, {11, 99, 99, 6, 5}, {1, 9, 9, 1, 0},
	} {
		l := NewLog(int64(c.limit), outputShare(plenty))
		_, _ = l.Writer(proto.Stdout).Write(make([]byte, c.stdout))
		_, _ = l.Writer(proto.Stderr).Write(make([]byte, c.stderr))
		r := resultOf(l)
		if len(r.Stdout) != c.keptOut || len(r.Stderr) != c.keptErr || r.Truncated != (c.stdout+c.stderr > c.limit) {
			t.Errorf("%+v kept %d and %d, truncated %v", c, len(r.Stdout), len(r.Stderr), r.Truncated)
		}
	}
}

func TestResultDoesNotDependOnTiming(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := 1 + random.Int64N(20000)
		data := [2][]byte{randomBytes(random, random.IntN(30000)), randomBytes(random, random.IntN(1+random.IntN(30000)))}
		var first proto.Result
		for attempt := range 3 {
			l, rest := NewLog(limit, outputShare(plenty)), data
			for len(rest[0])+len(rest[1]) > 0 {
				i := random.IntN(2)
				n := min(len(rest[i]), random.IntN(9000))
				_, _ = l.Writer(Streams[i]).Write(rest[i][:n])
				rest[i] = rest[i][n:]
			}
			r := resultOf(l)
			if attempt == 0 {
				first = r
			}
			for i, got := range [2][2]string{{r.Stdout, r.StdoutTail}, {r.Stderr, r.StderrTail}} {
				cut, begins := strings.CutPrefix(string(data[i]), got[0])
				if !begins || got[1] != cut[max(0, len(cut)-proto.TailSize):] {
					t.Fatalf("seed %d: stream %d has the wrong first or last bytes", seed, i)
				}
			}
			kept := int64(len(r.Stdout) + len(r.Stderr))
			if r.Stdout != first.Stdout || r.Stderr != first.Stderr || kept != min(limit, r.StdoutBytes+r.StderrBytes) || r.StdoutBytes != int64(len(data[0])) {
				t.Fatalf("seed %d: kept %d and %d of a cap of %d, but %d and %d before", seed, len(r.Stdout), len(r.Stderr), limit, len(first.Stdout), len(first.Stderr))
			}
		}
	}
}

// drain reads stdout to its end, with zeros for gaps.
func drain(t *testing.T, r *Reader) (data []byte, gaps []proto.Gap) {
	t.Helper()
	buffer := make([]byte, 7001)
	for {
		chunk, err := r.Read(t.Context(), buffer)
		if errors.Is(err, io.EOF) {
			return data, gaps
		}
		if err != nil {
			t.Fatal(err)
		}
		if data = append(data, buffer[:chunk.N]...); chunk.Gap != nil {
			data, gaps = append(data, make([]byte, chunk.Gap.Bytes)...), append(gaps, *chunk.Gap)
		}
	}
}

func TestLateReaderIsToldItsGap(t *testing.T) {
	data := randomBytes(rand.New(rand.NewPCG(1, 0)), 3*Window+17)
	l := NewLog(100, outputShare(plenty))
	_, _ = l.Writer(proto.Stdout).Write(data)
	l.Close()
	got, gaps := drain(t, l.Reader(40, 0))
	want := proto.Gap{Stream: proto.Stdout, Offset: 100, Bytes: int64(len(data) - 100 - Window)}
	clear(data[100 : len(data)-Window])
	if len(gaps) != 1 || gaps[0] != want || !bytes.Equal(got, data[40:]) {
		t.Errorf("got %d bytes and gaps %+v, want %+v", len(got), gaps, want)
	}
}

func TestPacerGetsEveryByte(t *testing.T) {
	data := randomBytes(rand.New(rand.NewPCG(2, 0)), 5*Window)
	for _, budget := range []int64{plenty, 0} {
		l := NewLog(1000, outputShare(budget))
		pacer := l.Pacer()
		go func() {
			_, _ = l.Writer(proto.Stdout).Write(data)
			l.Close()
		}()
		if got, gaps := drain(t, pacer); gaps != nil || !bytes.Equal(got, data) {
			t.Errorf("with a budget of %d: got %d bytes and gaps %+v", budget, len(got), gaps)
		}
	}
}

func TestStalledPacerNeitherHoldsUpTheEndNorLosesBytes(t *testing.T) {
	data := randomBytes(rand.New(rand.NewPCG(3, 0)), Window+1<<20)
	l := NewLog(1000, outputShare(plenty))
	pacer := l.Pacer()
	go l.Ending()
	_, _ = l.Writer(proto.Stdout).Write(data)
	l.Close()
	if got, gaps := drain(t, pacer); gaps != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and gaps %+v", len(got), gaps)
	}
}

func TestSpentBudgetCutsEarlyAndSaysSo(t *testing.T) {
	budget := outputShare(4096)
	l := NewLog(1<<20, budget)
	data := randomBytes(rand.New(rand.NewPCG(4, 0)), 100_000)
	for rest := data; len(rest) > 0; rest = rest[1000:] {
		_, _ = l.Writer(proto.Stdout).Write(rest[:1000])
	}
	r := resultOf(l)
	if !l.Short() || !r.Truncated || r.Stdout == "" || !bytes.HasPrefix(data, []byte(r.Stdout)) || r.StdoutTail != string(data[len(data)-proto.TailSize:]) {
		t.Errorf("short %v, truncated %v, kept %d and %d", l.Short(), r.Truncated, len(r.Stdout), len(r.StdoutTail))
	}
	l.Close()
	l.Discard()
	if r = resultOf(l); budget.Used() != 0 || r.Stdout != "" || r.StdoutBytes != int64(len(data)) {
		t.Errorf("after Discard, %d bytes are charged and the total is %d", budget.Used(), r.StdoutBytes)
	}
}

func TestCutsFallBetweenCharacters(t *testing.T) {
	for text, want := range map[string]string{"a€": "a€", "a\xe2\x82": "a", "\xf0\x9f\x98": "", "a\xff": "a\xff", "": ""} {
		if got := WholeRunes(text); got != want {
			t.Errorf("WholeRunes(%q) = %q", text, got)
		}
	}
	if got := FromRuneStart("\x82\xacb"); got != "b" {
		t.Errorf("FromRuneStart gave %q", got)
	}
}
