package api_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func init() { programs["work"] = asRank(work) }

// work runs until it is told to finish, or to die so long after finishing. In
// each epoch it leaves messages unreceived, which the next must not see.
func work(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
	var order string
	err := muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		stamp := fmt.Append(nil, "epoch ", g.Epoch())
		var err error
		for i := range 2 * g.Size() {
			err = errors.Join(err, g.Send(ctx, i/2, 0, stamp))
		}
		hearAll := func() {
			for from := 0; from < g.Size() && err == nil; from++ {
				var m muster.Message
				if m, err = g.Recv(ctx, from, 0); err == nil && string(m.Data) != string(stamp) {
					fmt.Fprintf(os.Stderr, "received %q in %s\n", m.Data, stamp)
					os.Exit(1)
				}
			}
		}
		if hearAll(); err != nil {
			return err
		}
		c.Say("working", g.Epoch())
		if order == "" {
			select {
			case order = <-c.Orders():
			case <-ctx.Done():
				c.Say("interrupted", outcome(context.Cause(ctx)))
				return ctx.Err()
			}
		}
		hearAll()
		c.Say("finish", g.Epoch())
		if delay, notDelay := time.ParseDuration(order); notDelay == nil {
			time.AfterFunc(delay, func() { os.Exit(1) })
		}
		return err
	})
	if err == nil && order == "" {
		err = errors.New("got nil without working")
	}
	c.Say("run", outcome(err))
	return nil
}

func (j *job) finish(ranks []*testjob.Process) {
	j.t.Helper()
	tell("finish", ranks...)
	j.report("run", "ok", ranks...)
}

func TestRunSurvivesTheDeathOfEachRankInTurn(t *testing.T) {
	for name, j := range map[string]func(*testing.T) *job{
		"root apart":  func(t *testing.T) *job { return newJob(t, 4, onHosts("aab")) },
		"root hosted": func(t *testing.T) *job { return rootless(t, 4, hosted, tcpOnly) },
	} {
		t.Run(name, func(t *testing.T) {
			j := j(t)
			ranks := j.spawnAll("work")
			j.report("working", "1", ranks...)
			for i, rank := range []int{1, 0, 2, 3, 0} {
				ranks[rank].Kill()
				j.report("interrupted", fmt.Sprintf("lost [%d]", rank), without(ranks, rank)...)
				ranks[rank] = j.spawn("work", rank)
				j.report("working", fmt.Sprint(i+2), ranks...)
			}
			j.finish(ranks)
		})
	}
}

func TestRunSurvivesTwoDeathsAtOnce(t *testing.T) {
	j := rootless(t, 4, hosted)
	ranks := j.spawnAll("work")
	j.report("working", "1", ranks...)
	for i, pair := range [][]int{{1, 3}, {0, 2}} {
		ranks[pair[0]].Kill()
		ranks[pair[1]].Kill()
		ranks[pair[0]], ranks[pair[1]] = j.spawn("work", pair[0]), j.spawn("work", pair[1])
		j.report("working", fmt.Sprint(i+2), ranks...)
	}
	j.finish(ranks)
}

func TestRunSurvivesADeathDuringTheRejoin(t *testing.T) {
	for _, second := range []int{0, 1} {
		j := rootless(t, 4, hosted)
		ranks := j.spawnAll("work")
		j.report("working", "1", ranks...)
		ranks[3].Kill()
		j.awaitState(messages.RankJoining, 0, 1, 2)
		ranks[second].Kill()
		ranks[second], ranks[3] = j.spawn("work", second), j.spawn("work", 3)
		j.report("working", "2", ranks...)
		j.finish(ranks)
	}
}

func TestRunWorksAgainEvenAfterNil(t *testing.T) {
	j := newJob(t, 3)
	ranks := j.spawnAll("work")
	j.report("working", "1", ranks...)
	j.order("finish", "1", ranks[0], ranks[1])
	ranks[2].Kill()
	ranks[2] = j.spawn("work", 2)
	j.report("working", "2", ranks...)
	ranks[2].Tell("finish")
	j.report("run", "ok", ranks...)
}

func TestDeathAsTheJobFinishesLeavesNobodyWaiting(t *testing.T) {
	for i, delay := range []string{"0s", "100us", "300us", "600us", "1ms", "3ms"} {
		j := newJob(t, 3)
		ranks, dying := j.spawnAll("work"), i%3
		j.report("working", "1", ranks...)
		j.order("finish", "1", without(ranks, dying)...)
		ranks[dying].Tell(delay)
		ranks[dying].AwaitExit()
		ranks[dying] = j.spawn("work", dying)
		ranks[dying].Tell("finish")
		j.report("run", "ok", without(ranks, dying)...)
		if got := ranks[dying].Expect("run "); got != "ok" && !strings.HasPrefix(got, "finished") {
			t.Errorf("the replacement's Run: %s", got)
		}
	}
}

func TestReplacementIsTheOnlyNewMember(t *testing.T) {
	j := newJob(t, 3)
	first, joins := j.spawn("obey", 2), j.joinAll(0, 1)
	groups := values(joins)
	first.Kill()
	second := j.spawn("obey", 2)
	for _, g := range values(rejoin(j.ctx, t, groups...)) {
		equal(t, "first epochs", []uint64{g.Member(0).Since, g.Member(1).Since, g.Member(2).Since}, []uint64{1, 1, 2})
		equal(t, "pid", g.Member(2).PID, second.PID())
	}
}
