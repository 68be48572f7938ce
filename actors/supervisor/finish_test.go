package supervisor_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// twoRuns calls Run twice, and counts in worked how often each has worked. In its
// first life rank 0 fails at the given moment.
func twoRuns(moment string, worked *[2]atomic.Int32) supervisor.Func {
	return func(ctx context.Context, seat supervisor.Seat) error {
		failsAt := func(now string, run int) bool {
			return seat.Rank == 0 && seat.Attempt == 0 && moment == fmt.Sprint(now, run)
		}
		for run := range worked {
			err := muster.Run(ctx, config(seat), func(ctx context.Context, g *muster.Group) error {
				if failsAt("in ", run) {
					return errBroken
				}
				_, err := g.Broadcast(ctx, run, nil) // a mismatch if two Runs share the epoch
				if err == nil && seat.Rank == 0 {
					worked[run].Add(1)
				}
				return err
			})
			if err != nil {
				return err
			}
			if failsAt("after ", run) {
				return errBroken
			}
		}
		return nil
	}
}

func TestFailureAfterAFinish(t *testing.T) {
	for moment, wantAll := range map[string][2]int32{"after 0": {2, 1}, "in 1": {2, 1}, "after 1": {2, 2}} {
		for name, policy := range map[string]supervisor.Policy{"all": supervisor.RestartAll, "failed": supervisor.RestartFailed, "never": supervisor.RestartNever} {
			t.Run(moment+"/"+name, func(t *testing.T) {
				t.Parallel()
				var worked [2]atomic.Int32
				v := next[messages.Verdict](spawn(t, supervisor.Config{Size: 3, Policy: policy, Member: twoRuns(moment, &worked)}))
				got := [2]int32{worked[0].Load(), worked[1].Load()}
				if policy == supervisor.RestartAll {
					if v.Err != nil || v.Restarts != 1 || got != wantAll {
						t.Errorf("verdict %+v after the Runs worked %v times, want success after %v", v, got, wantAll)
					}
				} else if !errors.Is(v.Err, errBroken) || v.Culprit.Rank != 0 || got[0] != 1 {
					t.Errorf("verdict %+v after the Runs worked %v times", v, got)
				}
			})
		}
	}
}

func TestFailureBeforeTheFirstFinishCostsOneRank(t *testing.T) {
	var worked [2]atomic.Int32
	g := spawn(t, supervisor.Config{Size: 3, Policy: supervisor.RestartFailed, Member: twoRuns("in 0", &worked)})
	if first, second := next[messages.Finished](g), next[messages.Finished](g); first.Epoch != 2 || second.Epoch != 3 {
		t.Errorf("epochs %d and %d have finished, want 2 and 3", first.Epoch, second.Epoch)
	}
	g.succeeds(1)
}

func TestFurtherRunThatOthersNeverCallEnds(t *testing.T) {
	t.Parallel()
	v := next[messages.Verdict](spawn(t, supervisor.Config{Size: 2, Policy: supervisor.RestartFailed, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) (err error) {
		for range seat.Rank + 1 {
			err = muster.Run(ctx, config(seat), func(context.Context, *muster.Group) error { return nil })
		}
		return err
	})}))
	if v.Culprit == nil || !strings.Contains(v.Err.Error(), "cannot form without rank 0") {
		t.Errorf("verdict %+v", v)
	}
}

func TestSupervisorThatTakesOverAfterAFinishReplacesNobody(t *testing.T) {
	cfg := supervisor.Config{Size: 1, Policy: supervisor.RestartFailed, PriorFinish: true, Member: stillborn{}}
	if v := next[messages.Verdict](spawn(t, cfg)); v.Restarts != 0 || !strings.Contains(v.Reason, "the work had finished") {
		t.Errorf("verdict %+v", v)
	}
}
