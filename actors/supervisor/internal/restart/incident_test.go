package restart

import (
	"errors"
	"testing"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// Ranks 0 to 2 fail by themselves, rank 3 when it is stopped, and rank 4 ends without
// an error. Rank 5 does not exit.
func TestJudge(t *testing.T) {
	blame := func(ranks ...int) error { return &messages.Error{Ranks: ranks, Err: messages.ErrLost} }
	recv := func(by, from int) rootctl.Needed { return rootctl.Needed{Rank: from, By: by} }
	barrier := func(by, rank int) rootctl.Needed { return rootctl.Needed{Rank: rank, By: by, Collective: true} }
	for name, c := range map[string]struct {
		evidence func(*Incident)
		want     int
	}{
		"nothing but the exits":             {func(*Incident) {}, 0},
		"the first poison":                  {func(in *Incident) { in.Poisoned(blame(2)); in.Poisoned(blame(1)) }, 2},
		"a close before the poison":         {func(in *Incident) { in.Closed(2); in.Closed(1); in.Poisoned(blame(0)) }, 2},
		"a close after the poison":          {func(in *Incident) { in.Poisoned(blame(1)); in.Closed(2) }, 1},
		"a close after the finish":          {func(in *Incident) { in.Finished(); in.Closed(2) }, 0},
		"a closer that nobody needed":       {func(in *Incident) { in.Closed(3) }, 0},
		"a closer that was needed":          {func(in *Incident) { in.Closed(3); in.Needed(recv(0, 3)) }, 3},
		"closes that arrive out of order":   {func(in *Incident) { in.Closed(1); in.Needed(recv(1, 2)); in.Needed(recv(2, 3)) }, 3},
		"a need of a mere consequence":      {func(in *Incident) { in.Needed(recv(0, 3)); in.Poisoned(blame(2)) }, 2},
		"a sender that had done its part":   {func(in *Incident) { in.Closed(4); in.Needed(recv(0, 4)) }, 0},
		"a closer that missed a collective": {func(in *Incident) { in.Needed(recv(0, 4)); in.Needed(barrier(0, 4)) }, 4},
		"needs in a circle":                 {func(in *Incident) { in.Needed(recv(0, 1)); in.Needed(recv(1, 0)) }, 0},
		"a rank that hung":                  {func(in *Incident) { in.Poisoned(blame(3)) }, 3},
		"a loss that the stopping caused":   {func(in *Incident) { in.Stopping(); in.Poisoned(blame(3)) }, 0},
		"one that hid its failure":          {func(in *Incident) { in.Poisoned(blame(4)) }, 4},
		"one that has not exited":           {func(in *Incident) { in.Poisoned(blame(5)) }, 0},
	} {
		var in Incident
		c.evidence(&in)
		in.Exited(messages.MemberExited{Rank: 4})
		for rank := range 4 {
			in.Exited(messages.MemberExited{Rank: rank, Err: errors.New("failed"), Stopped: rank == 3})
		}
		others := 3
		if c.want == 4 {
			others = 4
		}
		if culprit, got := in.Judge(); culprit.Rank != c.want || culprit.Err == nil || len(got) != others {
			t.Errorf("%s: culprit %+v with %d others, want rank %d with %d", name, culprit, len(got), c.want, others)
		}
	}
}
