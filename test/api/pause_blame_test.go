//go:build unix

package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

// overEachPause runs a test with a job of four processes, for each place of the root
// and for a pause within and beyond the failure timeout. Rank 2 is the one to fail.
func overEachPause(t *testing.T, test func(j *job, ranks []*testjob.Process, pause time.Duration)) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	for _, root := range []string{"apart", "gone", "at rank 0", "at rank 2"} {
		for _, pause := range []time.Duration{brief * 7 / 10, brief * 3 / 2} {
			t.Run(fmt.Sprint("root ", root, " for ", pause), func(t *testing.T) {
				t.Parallel()
				j := rootless(t, 4, impatient, func(c *muster.Config) { c.HostRoot = root == fmt.Sprint("at rank ", c.Rank) })
				if root == "apart" || root == "gone" {
					j.startRoot()
				}
				ranks := j.spawnAll("obey")
				j.report("join", "ok", ranks...)
				j.order("barrier", "ok", ranks...)
				if root == "gone" {
					j.stopRoot()
				}
				test(j, ranks, pause)
			})
		}
	}
}

func pauseFor(pause time.Duration, processes ...*testjob.Process) {
	for _, p := range processes {
		p.Pause()
	}
	time.Sleep(pause)
}

func resume(processes ...*testjob.Process) {
	for _, p := range processes {
		p.Continue()
	}
}

func TestDeathDuringAPauseIsBlamedOnTheDead(t *testing.T) {
	overEachPause(t, func(j *job, ranks []*testjob.Process, pause time.Duration) {
		pauseFor(pause, ranks...)
		ranks[2].Kill()
		resume(without(ranks, 2)...)
		j.order("barrier", "lost [2]", without(ranks, 2)...)
	})
}

func TestDeathJustAfterAPauseIsBlamedOnTheDead(t *testing.T) {
	overEachPause(t, func(j *job, ranks []*testjob.Process, pause time.Duration) {
		pauseFor(pause, ranks...)
		resume(ranks...)
		ranks[2].Kill()
		j.order("barrier", "lost [2]", without(ranks, 2)...)
	})
}

func TestRankThatStaysPausedIsTheOneBlamed(t *testing.T) {
	overEachPause(t, func(j *job, ranks []*testjob.Process, pause time.Duration) {
		pauseFor(pause, ranks...)
		resume(without(ranks, 2)...)
		j.order("barrier", "lost [2]", without(ranks, 2)...)
	})
}

func TestCloseJustAfterAPauseBlamesNobody(t *testing.T) {
	overEachPause(t, func(j *job, ranks []*testjob.Process, pause time.Duration) {
		pauseFor(pause, ranks...)
		resume(ranks...)
		j.order("close", "ok", ranks[2])
		time.Sleep(brief / 2) // for an accusation to show
		j.order("health", "ok", without(ranks, 2)...)
	})
}

// The others have given rank 1 up, and have gone by the time that it wakes.
func TestPausedRankOwnsUpThoughItsPeersHaveExited(t *testing.T) {
	overEachPause(t, func(j *job, ranks []*testjob.Process, _ time.Duration) {
		ranks[1].Pause()
		j.order("barrier", "lost [1]", without(ranks, 1)...)
		for _, p := range without(ranks, 1) {
			p.Kill()
		}
		resume(ranks[1])
		j.order("barrier", "lost [1]", ranks[1])
	})
}

// A peer that had given the paused rank up would have closed their link.
func TestPauseDoesNotExplainAPeersSilence(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 2, impatient)
	ranks := j.spawnAll("obey")
	j.report("join", "ok", ranks...)
	j.order("barrier", "ok", ranks...)
	j.stopRoot()
	pauseFor(brief/2, ranks[1])
	pauseFor(brief, ranks[0])
	resume(ranks[0])
	j.order("barrier", "lost [1]", ranks[0])
}
