//go:build unix

package supervisor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

// script says what the ranks of a counter do once all seats are taken, and how it must end.
type script struct {
	Trouble   string
	Victims   []int
	FinalSize int
}

// counter is a process that succeeds only in a group of the script's size, all of whose
// survivors have kept their memory.
func counter(c *testjob.Child) error {
	var s script
	cfg, err := muster.FromEnv()
	if err = errors.Join(err, c.Arg(&s)); err != nil {
		return err
	}
	cfg.FailureTimeout = failureTimeout
	var survivor int64
	return muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		counts := []int64{1, survivor}
		if err := muster.AllReduce(ctx, g, counts, muster.Sum); err != nil {
			return err
		}
		if counts[1] == 0 {
			for g.Size() < cfg.Size {
				if err := g.AllowResize(ctx); err != nil {
					return err
				}
			}
			survivor = 1
			return s.makeTrouble(ctx, g)
		}
		if want := []int64{int64(s.FinalSize), int64(cfg.Size - len(s.Victims))}; !slices.Equal(counts, want) {
			return fmt.Errorf("ranks and survivors are %v, want %v", counts, want)
		}
		return nil
	})
}

func (s script) makeTrouble(ctx context.Context, g *muster.Group) error {
	if err := g.Barrier(ctx); !slices.Contains(s.Victims, g.Rank()) {
		if err == nil {
			_, err = g.Recv(ctx, s.Victims[0], 0)
		}
		return err
	}
	signal := map[string]syscall.Signal{"die": syscall.SIGKILL, "freeze": syscall.SIGSTOP}[s.Trouble]
	if err := syscall.Kill(os.Getpid(), signal); err != nil {
		return err
	}
	hangUntil(nil)
	return nil
}

func counters(t *testing.T, s script) supervisor.Process {
	return supervisor.Process{Command: func(supervisor.Seat) *exec.Cmd { return testjob.Command(t, "counter", s) }}
}

func TestPoolsOfProcesses(t *testing.T) {
	for name, c := range map[string]struct {
		script
		cfg      supervisor.Config
		restarts int
		note     string
	}{
		"two die":        {script{"die", []int{0, 4}, 4}, supervisor.Config{Size: 6, MinSize: 3, VacancyTimeout: briefly, Policy: supervisor.RestartNever}, 0, ""},
		"spares":         {script{"die", []int{1, 2}, 3}, supervisor.Config{Size: 3, Spares: 2, Policy: supervisor.RestartFailed}, 1, ""},
		"one freezes":    {script{"freeze", []int{1}, 3}, supervisor.Config{Size: 3, Spares: 1, Policy: supervisor.RestartFailed}, 1, "stopped responding"},
		"one gets stuck": {script{"hang", []int{1}, 2}, supervisor.Config{Size: 3, MinSize: 2, VacancyTimeout: briefly, StuckTimeout: time.Second, Policy: supervisor.RestartNever}, 0, "hangUntil"},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && c.Trouble != "die" {
				t.Skip("takes seconds")
			}
			t.Parallel()
			c.cfg.Member = counters(t, c.script)
			v := next[messages.Verdict](spawn(t, c.cfg))
			if v.Err != nil || v.Restarts != c.restarts || !slices.Equal(seatsOf(v.Lost), c.Victims) {
				t.Fatalf("verdict %+v", v)
			}
			if exit, ok := errors.AsType[*messages.ExitError](v.Lost[0].Err); !ok || exit.Signal != syscall.SIGKILL && !v.Lost[0].Stopped || !strings.Contains(v.Lost[0].Note, c.note) {
				t.Errorf("lost %+v", v.Lost[0])
			}
		})
	}
}

func TestStuckProcessOfAFixedGangIsKilledAfterItsStacksAreSaved(t *testing.T) {
	g := spawn(t, supervisor.Config{Size: 3, StuckTimeout: time.Second, Policy: supervisor.RestartFailed, Member: counters(t, script{"hang", []int{2}, 3})})
	m := next[messages.MemberEvicted](g)
	if m.Member.Rank != 2 || !bytes.Contains(m.Stacks, []byte("hangUntil")) || !strings.Contains(m.Why, "stuck in its own code") ||
		!strings.HasPrefix(m.Where, "supervisor_test.hangUntil (worker_test.go:") {
		t.Errorf("rank %d was evicted in %q: %s", m.Member.Rank, m.Where, m.Why)
	}
	exit := next[messages.MemberExited](g)
	if killed, ok := errors.AsType[*messages.ExitError](exit.Err); !ok || killed.PID != m.Member.PID || killed.Signal != syscall.SIGKILL ||
		!strings.Contains(exit.Note, m.Why) || !strings.Contains(exit.Note, m.Where) {
		t.Errorf("%+v", exit)
	}
	g.succeeds(1)
}
