package display_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fatih/color"

	"github.com/muster/muster/cmd/muster/internal/display"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/messages"
)

var now = time.Unix(1_000_000, 0)

func init() { color.NoColor = true }

// stalled returns a job in which every rank but one is in the given wait.
func stalled(size, absent int, wait func(rank int) messages.Wait) *messages.Report {
	r := &messages.Report{Size: size, Epoch: 1, State: messages.JobRunning}
	for rank := range size {
		status := messages.RankStatus{Rank: rank, Host: fmt.Sprint("node-", rank/8), PID: 4000 + rank, State: messages.RankRunning}
		if rank != absent {
			w := wait(rank)
			w.Since = now.Add(-42 * time.Second)
			status.State, status.Waits, status.Collectives = messages.RankWaiting, []messages.Wait{w}, w.Seq
		}
		r.Ranks = append(r.Ranks, status)
	}
	r.Verdict, r.Blamed = diagnose.Verdict(r, nil, now)
	return r
}

func inBarrier(int) messages.Wait { return messages.Wait{Op: "barrier", Seq: 17} }

func TestLikeRanksFoldAndTheVerdictComesLast(t *testing.T) {
	const want = `running, epoch 1, size 64: 1 running, 63 waiting

 0 wwwww!wwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwwww
   w waiting  ! at fault

RANKS      STATE    HOST       PID       FOR  WAITING IN
0-4, 6-63  waiting  node-0 +7  4000 +62  42s  barrier #17
5          running  node-0     4005      -    -

verdict: rank 5 has not entered barrier #17; 63 ranks have waited 42s
`
	if got := display.Job(stalled(64, 5, inBarrier), jobs.Census{}, now, display.Options{Width: 80, Height: 24}); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAnyJobFitsOneScreenAndShowsTheCulprit(t *testing.T) {
	for _, size := range []int{2, 65, 1000, 10_000} {
		chain := func(rank int) messages.Wait { return messages.Wait{Op: "recv", For: []int{rank + 1}} }
		for _, wait := range []func(int) messages.Wait{inBarrier, chain} {
			r := stalled(size, size-1, wait)
			for _, o := range []display.Options{{Width: 80, Height: 24}, {Width: 200, Height: 50}, {Width: 60, Height: 15}} {
				text, height := display.Job(r, jobs.Census{}, now, o), 0
				for line := range strings.Lines(text) {
					height += 1 + max(utf8.RuneCountInString(line)-2, 0)/o.Width
				}
				if height >= o.Height || !strings.Contains(text, "!\n") || !strings.Contains(text, fmt.Sprint(" ", 4000+size-1, " ")) {
					t.Errorf("%d ranks on %+v:\n%s", size, o, text)
				}
			}
		}
	}
}

func TestEachRankGetsARow(t *testing.T) {
	text := display.Job(stalled(100, 5, inBarrier), jobs.Census{}, now, display.Options{Each: true})
	if n := strings.Count(text, "node-"); n != 100 {
		t.Errorf("%d rows:\n%s", n, text)
	}
}

func TestTextFromPeersStaysText(t *testing.T) {
	const hostile = "\x1b[2J\n\t\u009b"
	r := stalled(2, 1, func(int) messages.Wait { return messages.Wait{Op: hostile, Group: hostile} })
	r.State, r.Verdict, r.Ranks[0].Host, r.Ranks[1].Note, r.Ranks[1].State = hostile, hostile, hostile, hostile, hostile
	if text := display.Job(r, jobs.Census{}, now, display.Options{}); strings.ContainsAny(text, "\x1b\t\u009b") || strings.Count(text, "\n") != 7 {
		t.Errorf("%q", text)
	}
}

// FuzzCensus takes what a head, or a launcher's file, says of processes. It stays text, and
// adds no line but those of its processes and of the launchers' four states.
func FuzzCensus(f *testing.F) {
	f.Add(`{"launchers":[{"host":"a\n\u001b[2J","state":"away"}],"processes":[{"rank":-1,"host":"\t\u009b\n"},{"started":"9999-01-01T00:00:00Z"}]}`, uint8(80))
	f.Fuzz(func(t *testing.T, data string, width uint8) {
		var c jobs.Census
		if json.Unmarshal([]byte(data), &c) != nil {
			return
		}
		text := display.Job(&messages.Report{}, c, now, display.Options{Width: int(width)})
		if strings.Count(text, "\n") > 5+4+len(c.Processes) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("it shows as %q", text)
		}
		c.MakeHarmless()
		if line, _ := json.Marshal(c); bytes.ContainsFunc(line, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("its JSON is %q", line)
		}
	})
}
