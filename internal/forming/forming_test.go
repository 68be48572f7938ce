package forming

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"
)

var (
	start = time.Unix(1000, 0)
	// The ways in which a seat can stand.
	seats = map[rune]Seat{
		'.': {},
		'n': {Claimed: true, ByNumber: true},
		'L': {Member: Rejoined, Loyal: true, Claimed: true},
		'S': {Member: Rejoined, Claimed: true}, // has strayed to another root
		'N': {Member: Rejoined, Claimed: true, ByNumber: true},
		'G': {Member: Rejoined, Loyal: true, Claimed: true, Leaving: true},
		'r': {Member: Running},
		'g': {Member: Running, Leaving: true},
		'?': {Member: Absent},
		'!': {Member: Absent, Claimed: true, ByNumber: true},
		'x': {Member: Dead},
	}
)

// job has a seat for each letter, on the host with that letter in hosts, and a spare
// on each of spares' hosts.
func job(standing, hosts, spares string, minSize int) *Job {
	j := &Job{MinSize: minSize, Target: len(standing), VacancyTimeout: 5 * time.Second}
	for i, letter := range standing {
		s := seats[letter]
		s.Since, s.Host = start, string(hosts[i%len(hosts)])
		j.Seats = append(j.Seats, s)
	}
	for _, host := range spares {
		j.Spares = append(j.Spares, Spare{Seat: Any, Host: string(host), Since: start.Add(-time.Hour)})
	}
	return j
}

func describe(s Seating) (text string) {
	for _, m := range s.Members {
		if text += fmt.Sprint(" ", m.Seat); m.Spare != NoSpare {
			text += fmt.Sprint("=spare", m.Spare)
		}
	}
	if s.Departures != nil {
		text += fmt.Sprint(" without ", s.Departures)
	}
	return text
}

func TestDecisions(t *testing.T) {
	with := func(j *Job, change func(*Job)) *Job {
		change(j)
		return j
	}
	resizing := func(j *Job) { j.Resizing = true }
	for _, c := range []struct {
		job   *Job
		after time.Duration
		want  string
	}{
		{job("nnn", "a", "", 3), 0, "form 0 1 2"},
		{job("nn.", "a", "", 3), time.Hour, "wait for 1 more, since an epoch needs 3 ranks"},
		{job("LLx", "a", "", 2), time.Second, "wait for 1 more for another 4s, and then going on with 2 ranks"},
		{job("xL?L", "a", "", 2), 5 * time.Second, "form 1 3"},
		{job("LLr", "a", "aa", 2), time.Hour, "wait for rank 2 to rejoin"},
		{job("L?L?", "abab", "cab", 4), 0, "form 0 1=spare2 2 3=spare0"},
		{job("....", "z", "abab", 4), 0, "form 0=spare0 1=spare2 2=spare1 3=spare3"},
		{job("n..", "z", "aaa", 3), 0, "form 0 1=spare0 2=spare1"},
		{job("Lx..", "a", "aa", 2), 4 * time.Second, "wait for 1 more for another 1s, and then going on with 3 ranks"},
		{job("SS?", "a", "a", 2), time.Hour, "wait for rank 2 of the last epoch to check in or be reported dead, since the job may be going on elsewhere"},
		{job("SSx", "a", "a", 2), 0, "form 0 1 2=spare0"},
		{job("NN!", "a", "", 2), 0, "form 0 1 2"},
		{with(job("..", "a", "aa", 1), func(j *Job) { j.QuietUntil = start.Add(time.Second) }), 0, "wait for any ranks of an earlier root to check in"},
		{with(job("N?", "a", "a", 1), func(j *Job) { j.Spares[0].Seat = 1 }), 0, "form 0 1=spare0"},
		{with(job("L?", "a", "a", 1), func(j *Job) { j.RedialUntil = start.Add(time.Second) }), 0, "wait for rank 1 to dial again, since the root is new or was paused"},
		{with(job("LL..", "a", "a", 2), resizing), 0, "form 0 1 2=spare0"},
		{with(job("LGGG", "abbc", "", 1), resizing), 0, "form 0 1 2 without [3]"},
		{with(job("LGGL", "abbc", "", 1), resizing), 0, "form 0 3 without [1 2]"},
		{with(job("LGGL", "abbc", "", 3), resizing), 0, "form 0 1 2 3"},
		{with(job("LGG", "a", "", 1), resizing), 0, "form 0 1 without [2]"},
		{with(job("LGx", "abc", "", 1), resizing), time.Minute, "form 0 1"},
		{with(job("LLLLL", "abbab", "a", 1), func(j *Job) { j.Target = 3 }), 0, "form 0 1 3 without [2 4]"},
		{with(job("Lx", "a", "aa", 2), func(j *Job) { j.Spares[1].Seat = 1 }), 0, "form 0 1=spare1"},
	} {
		d := Decide(c.job, start.Add(c.after))
		got := "wait for " + d.Why
		if d.Form {
			got = "form" + describe(d.Seating)
		}
		if got != c.want {
			t.Errorf("%+v:\n got %s\nwant %s", *c.job, got, c.want)
		}
	}
}

func TestResizeWaitsOutASeatThatKeepsFailing(t *testing.T) {
	j := job("rr.", "a", "a", 2)
	j.Seats[2].RetryAt = start.Add(time.Second)
	if next, at := Resize(j, start); len(next.Arrivals)+len(next.Departures) > 0 || !at.Equal(j.Seats[2].RetryAt) {
		t.Errorf("during the back-off: %s, again at %v", describe(next), at)
	}
	if next, _ := Resize(j, start.Add(time.Second)); describe(next) != " 0 1 2=spare0" {
		t.Errorf("after it: %s", describe(next))
	}
}

// allJobs yields every job of up to four seats on two hosts, with up to two spares.
func allJobs() iter.Seq2[string, *Job] {
	return func(yield func(string, *Job) bool) {
		for standings := []string{""}; len(standings) > 0; standings = standings[1:] {
			standing := standings[0]
			for letter := range seats {
				if len(standing) < 3 || len(standing) == 3 && !testing.Short() {
					standings = append(standings, standing+string(letter))
				}
			}
			for _, spares := range []string{"", "b", "ca"} {
				for minSize := 1; minSize <= len(standing); minSize++ {
					for target := minSize; target <= len(standing); target++ {
						j := job(standing, "aab", spares, minSize)
						j.Target, j.Resizing = target, (minSize+target)%2 == 0
						if !yield(standing, j) {
							return
						}
					}
				}
			}
		}
	}
}

func TestEverySmallJobKeepsTheRules(t *testing.T) {
	formed := 0
	for name, j := range allJobs() {
		early, late := Decide(j, start), Decide(j, start.Add(time.Hour))
		fail := func(rule string) { t.Fatalf("%s: %s %+v\nat once: %+v\nlater: %+v", rule, name, *j, early, late) }
		switch {
		case early.Form && !late.Form:
			fail("what forms at once would form later too")
		case !early.Form && early.Why == "":
			fail("a wait has a reason")
		case !early.Form && late.Form && !Decide(j, early.RetryAt).Form:
			fail("a wait that time ends says when")
		case early.Form && len(early.Members) < j.Target && !j.Resizing && j.Spares == nil:
			fail("vacant seats are waited for")
		case late.Form:
			if formed++; broken(j, late) != "" {
				fail(broken(j, late))
			}
		}
	}
	if formed < 5000 {
		t.Errorf("only %d jobs formed", formed)
	}
}

// broken returns the rule that an epoch breaks, if any.
func broken(j *Job, d Decision) string {
	has := func(match func(Seat) bool) bool { return slices.ContainsFunc(j.Seats, match) }
	switch {
	case len(d.Members) < j.MinSize, d.Arrivals != nil && len(d.Members) > j.Target:
		return "an epoch has from MinSize to Target members"
	case has(func(s Seat) bool { return s.Member == Running }):
		return "a live member is waited for"
	case has(func(s Seat) bool { return s.Member == Absent }) && !has(func(s Seat) bool { return s.Loyal }) && has(func(s Seat) bool { return !s.ByNumber }):
		return "there are never two jobs"
	case slices.ContainsFunc(d.Departures, func(seat int) bool { return j.Seats[seat].Host != j.Seats[d.Departures[0]].Host }):
		return "one host leaves at a time"
	case d.Departures != nil && len(d.Arrivals) == len(d.Members):
		return "somebody stays to pass the state on"
	}
	spares := map[int]bool{}
	for i, m := range d.Members {
		switch {
		case i > 0 && m.Seat <= d.Members[i-1].Seat, m.Spare != NoSpare && spares[m.Spare]:
			return "each seat and spare is taken once, in order"
		case m.Spare == NoSpare && !j.Seats[m.Seat].Claimed:
			return "every member has checked in"
		case m.Spare != NoSpare && j.Seats[m.Seat].Claimed && !slices.Contains(d.Departures, m.Seat):
			return "a claim by number beats a spare"
		}
		spares[m.Spare] = true
	}
	for seat, s := range j.Seats {
		if s.Member == Rejoined && slices.Contains(d.Members, Member{seat, NoSpare}) == slices.Contains(d.Departures, seat) {
			return "a member that has rejoined either stays or departs"
		}
	}
	return ""
}
