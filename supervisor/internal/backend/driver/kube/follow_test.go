package kube

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestOnlyTwoMissedHeartbeatsInARowAreAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := errors.New("down")
		answers := []error{nil, down, nil, down, nil, down, down, nil}
		err := awaitOutage(t.Context(), func(context.Context) error {
			answer := answers[0]
			answers = answers[1:]
			return answer
		})
		if !errors.Is(err, down) || len(answers) != 1 {
			t.Errorf("got %v with %d answers to come", err, len(answers))
		}
	})
}
