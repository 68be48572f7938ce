package diagnose_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

var (
	now   = time.Unix(1_000_000, 0)
	since = now.Add(-42 * time.Second)
)

type job struct{ *messages.Report }

func running(size int) job {
	r := &messages.Report{Size: size, Epoch: 1, State: messages.JobRunning}
	for rank := range size {
		r.Ranks = append(r.Ranks, messages.RankStatus{
			Rank: rank, Host: "node-b", PID: 4000 + rank, State: messages.RankRunning, Collectives: 16,
		})
	}
	return job{r}
}

// wait blocks the ranks from first to last in w.
func (j job) wait(first, last int, w messages.Wait) job {
	for rank := first; rank <= last; rank++ {
		s := &j.Ranks[rank]
		s.State, s.Waits = messages.RankWaiting, append(s.Waits, w)
		if w.Op == "join" {
			s.State = messages.RankJoining
		}
		if w.Group == "" {
			s.Collectives = max(s.Collectives, w.Seq)
		}
	}
	return j
}

func (j job) set(state messages.RankState, note string, ranks ...int) job {
	for _, rank := range ranks {
		j.Ranks[rank] = messages.RankStatus{Rank: rank, Host: "node-b", PID: 4000 + rank, State: state, Note: note}
	}
	return j
}

func (j job) is(state messages.JobState, cause string) job {
	j.State, j.Cause = state, cause
	return j
}

func op(name string, tag int, peers ...int) messages.Wait {
	return messages.Wait{Op: name, Tag: tag, For: peers, Since: since}
}

func barrier(group string, absent ...int) messages.Wait {
	return messages.Wait{Op: "barrier", Group: group, Seq: 17, For: absent, Since: since}
}

func young(w messages.Wait) messages.Wait {
	w.Since = now.Add(-time.Millisecond)
	return w
}

func ring(size int) job {
	j := running(size)
	for rank := range size {
		j.wait(rank, rank, op("recv", 0, (rank+1)%size))
	}
	return j
}

func TestVerdict(t *testing.T) {
	for _, c := range []struct {
		name            string
		job             job
		verdict, blamed string
	}{
		{"empty", running(0).is(messages.JobForming, ""), "no rank has checked in yet", ""},
		{"healthy", running(4), "nothing is stuck: no rank has waited as long as 1s", ""},
		{"a passing cycle", running(2).wait(0, 0, young(op("recv", 7, 1))).wait(1, 1, young(op("recv", 9, 0))),
			"nothing is stuck: no rank has waited as long as 1s", ""},
		{"forming", running(8).wait(0, 7, op("join", 0)).is(messages.JobForming, "").
			set(messages.RankMissing, "", 3).set(messages.RankMissing, "gave up waiting", 5),
			"ranks 3, 5 are missing (5: gave up waiting); 6 of 8 ranks have waited 42s for epoch 2", "3, 5"},
		{"rejoining", running(3).wait(0, 0, young(op("join", 0))).is(messages.JobForming, "").
			set(messages.RankLost, "", 1).set(messages.RankPoisoned, "", 2),
			"rank 1 (node-b pid 4001) is lost; rank 2 (node-b pid 4002) has not rejoined; 1 of 3 ranks has checked in for epoch 2", "1-2"},
		{"poisoned", running(2).set(messages.RankLost, "", 1).is(messages.JobPoisoned, "muster: rank 1 is lost"),
			"epoch 1 is poisoned: rank 1 is lost", "1"},
		{"ended, with a hostile cause", running(2).is(messages.JobEnded, "a\n\x1b[2J"), `the job has ended: a\n\x1b[2J`, ""},
		{"absent", running(64).wait(0, 4, barrier("", 5)).wait(6, 63, barrier("", 5)),
			"rank 5 has not entered barrier #17; 63 ranks have waited 42s", "5"},
		{"more absent than a wait lists", running(200).wait(0, 0, barrier("", 1, 2)),
			"ranks 1-199 have not entered barrier #17; 1 rank has waited 42s", "1-199"},
		{"wrongly listed as absent", running(4).wait(0, 2, barrier("split 1", 1, 2, 3)),
			"rank 3 has not entered barrier #17 of split 1; 3 ranks have waited 42s", "3"},
		{"absent because of another", running(6).wait(0, 3, barrier("split 1", 4)).wait(4, 4, op("recv", 7, 5)),
			"rank 5 has not sent to rank 4 (tag 7); 5 ranks have waited 42s", "5"},
		{"silent", running(4).wait(0, 2, barrier("", 3)).set(messages.RankSilent, "", 3),
			"rank 3 (node-b pid 4003) does not answer; 3 ranks have waited 42s", "3"},
		{"closed", running(2).wait(0, 0, op("recv", 1, 1)).set(messages.RankClosed, "", 1),
			"rank 1 has closed and has not sent to rank 0 (tag 1); 1 rank has waited 42s", "1"},
		{"full", running(4).wait(1, 3, op("send", 2, 0)),
			"rank 0 has not received from ranks 1-3 (tag 2); 3 ranks have waited 42s", "0"},
		{"calls are no deadlock", running(2).wait(0, 0, op("call", 0, 1)).wait(1, 1, op("call", 0, 0)),
			"rank 1 has not answered a call from rank 0; 1 rank has waited 42s", "1"},
		{"deadlock", running(2).wait(0, 0, op("recv", 7, 1)).wait(1, 1, op("recv", 9, 0)),
			"deadlock: 0 waits for 1 (tag 7), 1 waits for 0 (tag 9)", "0-1"},
		{"deadlock through a barrier", running(8).wait(0, 6, barrier("", 7)).wait(7, 7, op("send", 9, 2)),
			"deadlock: 2 waits for 7 (barrier #17), 7 waits for 2 (send, tag 9); 6 more ranks wait behind them", "2, 7"},
		{"a long ring", ring(65536), "deadlock: 0 waits for 1 (tag 0), 1 waits for 2 (tag 0), 2 waits for 3 (tag 0), " +
			"3 waits for 4 (tag 0), 4 waits for 5 (tag 0), 5 waits for 6 (tag 0), and so on round 65536 ranks", "0-65535"},
		{"nobody left to send", running(3).wait(0, 0, op("recv", messages.AnyTag)).wait(1, 1, op("recv", 1, 0)).set(messages.RankClosed, "", 2),
			"deadlock: rank 0 waits for any rank (any tag), and no rank is free to send", "0"},
		{"a wildcard with a free sender", running(2).wait(0, 0, op("recv", 3)),
			"no rank is at fault so far; the longest wait is 42s, by rank 0 in recv from any rank (tag 3)", ""},
		{"a long transfer", running(2).wait(0, 0, op("send", 3, 1)).wait(1, 1, op("recv", 3, 0)),
			"no rank is at fault so far; the longest wait is 42s, by rank 0 in send to rank 1 (tag 3)", ""},
		{"listeners beside a barrier", running(3).wait(0, 0, op("recv", 7, 1)).wait(1, 1, op("recv", 7, 0)).wait(0, 1, barrier("", 2)),
			"rank 2 has not entered barrier #17; 2 ranks have waited 42s", "2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			verdict, blamed := diagnose.Verdict(c.job.Report, nil, now)
			if got := ranges.Of(blamed...).String(); verdict != c.verdict || got != c.blamed {
				t.Errorf("got  %q, blaming %q\nwant %q, blaming %q", verdict, got, c.verdict, c.blamed)
			}
		})
	}
}

// With one receive a rank, following the chains by hand is a model of the verdict.
func TestVerdictAgreesWithChasingEachChain(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := 1 + random.IntN(12)
		j, next := running(size), map[int]int{}
		for rank := range size {
			if random.IntN(3) > 0 {
				next[rank] = random.IntN(size)
				j.wait(rank, rank, op("recv", 0, next[rank]))
			}
		}
		var ends, inCycles []int
		for rank := range next {
			for range size {
				if to, waits := next[rank]; waits {
					rank = to
				}
			}
			if _, waits := next[rank]; waits {
				inCycles = append(inCycles, rank)
			} else {
				ends = append(ends, rank)
			}
		}
		verdict, blamed := diagnose.Verdict(j.Report, nil, now)
		suspects := ends
		if inCycles != nil {
			suspects = inCycles
		}
		innocent := slices.ContainsFunc(blamed, func(rank int) bool { return !slices.Contains(suspects, rank) })
		if innocent || (blamed == nil) != (suspects == nil) || strings.HasPrefix(verdict, "deadlock") != (inCycles != nil) {
			t.Fatalf("seed %d: waits %v gave %q, blaming %v", seed, next, verdict, blamed)
		}
	}
}

func TestVerdictIgnoresRanksOutOfRange(t *testing.T) {
	if verdict, blamed := diagnose.Verdict(running(2).wait(0, 0, op("recv", 0, -1, 2)).Report, nil, now); blamed != nil {
		t.Errorf("%q blames %v", verdict, blamed)
	}
}

func BenchmarkVerdict(b *testing.B) {
	const size = 65536
	for name, j := range map[string]job{
		"barrier": running(size).wait(64, size-1, barrier("", ranges.Set{0, 64}.Ranks()...)),
		"ring":    ring(size),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				diagnose.Verdict(j.Report, nil, now)
			}
		})
	}
}
