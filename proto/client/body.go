package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"sync/atomic"
)

// A sourceReader remembers its own failure, so that it is not blamed on the connection.
type sourceReader struct {
	source io.Reader
	failed atomic.Pointer[error]
}

func (s *sourceReader) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.failed.Store(&err)
	}
	return n, err
}

func (s *sourceReader) failure() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// A replyBody explains a reply that breaks off.
type replyBody struct {
	io.ReadCloser
	header  http.Header
	explain func(error) error
}

func (r *replyBody) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.explain(err)
	}
	return n, err
}

// one makes a call whose reply is a JSON object.
func one[T any](ctx context.Context, b base, r request) (*T, error) {
	body, err := b.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data, err := io.ReadAll(io.LimitReader(body, int64(b.replyLimit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > b.replyLimit {
		return nil, b.malformed("it is larger than %d bytes", b.replyLimit)
	}
	reply := new(T)
	if err := json.Unmarshal(data, reply); err != nil {
		return nil, b.malformed("%w", err)
	}
	return reply, nil
}

// list makes a call whose reply is a JSON array.
func list[T any](ctx context.Context, b base, r request) ([]T, error) {
	items, err := one[[]T](ctx, b, r)
	if err != nil {
		return nil, err
	}
	return *items, nil
}

// lines makes a call whose reply is one JSON object per line. An error ends the sequence.
func lines[T any](ctx context.Context, b base, r request) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		body, err := b.open(ctx, r)
		if err != nil {
			yield(none, err)
			return
		}
		defer body.Close()
		scanner := bufio.NewScanner(body)
		scanner.Buffer(nil, b.replyLimit)
		for scanner.Scan() {
			if len(bytes.TrimSpace(scanner.Bytes())) == 0 {
				continue // a keep-alive
			}
			var item T
			if err := json.Unmarshal(scanner.Bytes(), &item); err != nil {
				if scanner.Err() != nil {
					break // the reply broke off within this line
				}
				yield(none, b.malformed("%w", err))
				return
			}
			if !yield(item, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(none, b.malformed("a line is longer than %d bytes", b.replyLimit))
		} else if err != nil {
			yield(none, err)
		}
	}
}
