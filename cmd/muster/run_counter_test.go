//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
)

// counter sums 1 to 12 in each step, each rank its share, and keeps the total only in
// memory. In each epoch it says "epoch E size N seat S pid P since FIRST step T", and at
// the end "result STEPS", after checking the total. Files in its directory steer it: with
// "finish" it ends, and with "hang" seat 1 hangs once. With "rigid" it says so, and allows
// no more resizes.
func counter(ctx context.Context, cfg muster.Config) error {
	const shares, sum = 12, 78
	var steps, total int64
	sayRigid := sync.OnceFunc(func() { fmt.Println("rigid") })
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		latest := []int64{steps, total}
		if err := muster.AllReduce(ctx, g, latest, muster.Max); err != nil {
			return err
		}
		steps, total = latest[0], latest[1]
		me := g.Member(g.Rank())
		for first := true; ; first = false {
			values := []int64{0, 0, 0}
			for share := g.Rank(); share < shares; share += g.Size() {
				values[0] += int64(share + 1)
			}
			if exists("finish") {
				values[1] = 1
			}
			if exists("rigid") {
				values[2] = 1
			}
			if me.Rank == 1 && os.Remove("hang") == nil {
				hangInOwnCode()
			}
			if err := passAround(ctx, g); err != nil {
				return err
			}
			if err := muster.AllReduce(ctx, g, values, muster.Sum); err != nil {
				return err
			}
			if steps, total = steps+1, total+values[0]; total != steps*sum {
				fmt.Printf("WRONG: the total is %d after %d steps\n", total, steps)
			}
			if first {
				fmt.Printf("epoch %d size %d seat %d pid %d since %d step %d\n", g.Epoch(), g.Size(), me.Rank, os.Getpid(), me.Since, steps)
			}
			if values[1] > 0 {
				fmt.Println("result", steps)
				return nil
			}
			if values[2] > 0 {
				sayRigid()
			} else if err := g.AllowResize(ctx); err != nil {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
}

func passAround(ctx context.Context, g *muster.Group) error {
	if g.Size() == 1 {
		return nil
	}
	sent := g.Send(ctx, (g.Rank()+1)%g.Size(), 0, nil)
	_, err := g.Recv(ctx, (g.Rank()+g.Size()-1)%g.Size(), 0)
	return errors.Join(sent, err)
}

//go:noinline
func hangInOwnCode() { time.Sleep(time.Hour) }

// member is what a counter has said of itself.
type member struct{ epoch, size, seat, pid, since, step int }

// members waits for n of the launcher's ranks to work in one epoch of a size, later than
// the given one. It checks that each line's prefix is its seat.
func (l *launched) members(n, size, after int) []member {
	l.t.Helper()
	byEpoch := map[int][]member{}
	for i := 0; ; i++ {
		if i == len(l.seen) {
			if _, open := l.next(fmt.Sprintf("%d ranks in an epoch of %d after epoch %d", n, size, after)); !open {
				l.t.Fatalf("the launcher ended (%v) with no epoch of %d after epoch %d", l.cmd.ProcessState, size, after)
			}
		}
		var m member
		prefix, text, _ := strings.Cut(l.seen[i], "] ")
		if _, err := fmt.Sscanf(text, "epoch %d size %d seat %d pid %d since %d step %d", &m.epoch, &m.size, &m.seat, &m.pid, &m.since, &m.step); err != nil {
			continue
		}
		if prefix != fmt.Sprint("[", m.seat) {
			l.t.Fatalf("the prefix is not the seat: %s", l.seen[i])
		}
		if byEpoch[m.epoch] = append(byEpoch[m.epoch], m); m.size == size && m.epoch > after && len(byEpoch[m.epoch]) == n {
			return slices.SortedFunc(slices.Values(byEpoch[m.epoch]), func(a, b member) int { return a.seat - b.seat })
		}
	}
}

// kept checks that n members of an epoch are processes of an earlier one, and that the
// work has gone on from where it was.
func kept(t testing.TB, before, after []member, n int) {
	t.Helper()
	survivors := 0
	for _, m := range after {
		if slices.ContainsFunc(before, func(old member) bool { return old.pid == m.pid && old.seat == m.seat && old.since == m.since }) {
			survivors++
		}
		if m.step <= before[0].step {
			t.Fatalf("the job has started over: %+v after %+v", m, before[0])
		}
	}
	if survivors != n {
		t.Fatalf("%d members have survived, want %d:\n%+v\n%+v", survivors, n, before, after)
	}
}
