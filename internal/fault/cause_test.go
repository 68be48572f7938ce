package fault_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

func TestUnknownKindsAreTakenForNoKnownOne(t *testing.T) {
	poison := fault.OfCause(fault.Cause(99, []int{1}, "news"), 2)
	refusal := fault.OfRefusal(fault.Refusal(99, []int{1}, "news"), 2)
	for _, err := range []error{poison, refusal} {
		for _, kind := range []error{messages.ErrLost, messages.ErrMismatch, messages.ErrTooLarge, messages.ErrRejected, messages.ErrEvicted, messages.ErrPeerClosed} {
			if errors.Is(err, kind) {
				t.Errorf("%q matches %q", err, kind)
			}
		}
		if text := err.Error(); !strings.Contains(text, "news") || !strings.Contains(text, "kind 99") {
			t.Errorf("%q lacks the text or the kind", text)
		}
	}
	if !errors.Is(poison, messages.ErrAborted) || errors.Is(refusal, messages.ErrAborted) {
		t.Errorf("only %q should match ErrAborted, and not %q", poison, refusal)
	}
}
