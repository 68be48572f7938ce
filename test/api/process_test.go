package api_test

import (
	"fmt"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestProcessesFormWorkAndAbort(t *testing.T) {
	j := rootless(t, 5, hosted, onHosts("aabbc"))
	ranks := j.spawnAll("obey")
	j.report("join", "ok", ranks...)
	j.order("collectives", "ok", ranks...)
	tell("barrier", without(ranks, 3)...)
	j.order("abort", "ok", ranks[3])
	ranks[3].Kill() // the cause must still win over the broken links
	j.report("barrier", "aborted [3]", without(ranks, 3)...)
	j.order("close", "ok", without(ranks, 3)...)
}

func TestProcessesLearnOfAKill(t *testing.T) {
	for victim := range 3 { // rank 0 takes the root with it
		j := rootless(t, 3, hosted)
		ranks := j.spawnAll("obey")
		j.report("join", "ok", ranks...)
		ranks[victim].Kill()
		j.order("barrier", fmt.Sprintf("lost [%d]", victim), without(ranks, victim)...)
	}
}

func TestProcessesCloseStraightAfterTheLastCollective(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	run := func(j *job, program string) {
		ranks := j.spawnAll(program)
		for range closingRounds {
			j.report("round", "ok", ranks...)
		}
		for _, p := range ranks {
			p.Wait()
		}
	}
	t.Run("root up", func(t *testing.T) { run(newJob(t, 4, onHosts("aab")), "join and close") })
	t.Run("root hosted", func(t *testing.T) { run(rootless(t, 3, hosted, tcpOnly), "join and close") })
	t.Run("root gone", func(t *testing.T) { run(rootless(t, 3, onHosts("abc")), "join, drop the root and close") })
}

func TestRankThatDiesWhileJoiningFailsNobody(t *testing.T) {
	j := newJob(t, 3)
	waiting, doomed := j.join(0), j.spawn("obey", 1)
	j.awaitState(messages.RankJoining, 0, 1)
	doomed.Kill()
	healthy(j.ctx, t, values(append(j.joinAll(1, 2), waiting))...)
}

func TestJoinErrorSaysWhoCameAndLeft(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	j := newJob(t, 3)
	doomed := j.spawn("obey", 1)
	j.awaitState(messages.RankJoining, 1)
	doomed.Kill()
	j.awaitState(messages.RankMissing, 1)
	fails(t, j.joinUntil(within(t, brief), 0).err()).isNot(muster.ErrNoRoot).blames(1, 2).says(fmt.Sprint("pid ", doomed.PID()))
}
