package monitor

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/messages"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func scrape(t *testing.T, job *Job, lines ...string) string {
	t.Helper()
	answer := httptest.NewRecorder()
	newServer(job).Handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, line := range lines {
		if !strings.Contains(answer.Body.String(), "\n"+line+"\n") {
			t.Fatalf("%s is not in:\n%.5000s", line, answer.Body)
		}
	}
	return answer.Body.String()
}

func barriers(n uint64) stats {
	return stats{"barrier": {Calls: n, Bytes: 8 * n, Time: time.Duration(n) * time.Second}}
}

func TestASeatsCountersNeverFall(t *testing.T) {
	type said struct {
		pid   int // 0 for a vacant seat
		calls uint64
	}
	var c calls
	for _, step := range []struct {
		what  string
		seats [2]said
		want  [2]uint64
	}{
		{"the first answer", [2]said{{10, 5}, {11, 7}}, [2]uint64{5, 7}},
		{"one is frozen", [2]said{{10, 6}, {11, 0}}, [2]uint64{6, 7}},
		{"it thaws", [2]said{{10, 6}, {11, 8}}, [2]uint64{6, 8}},
		{"its replacement has done more already", [2]said{{10, 6}, {12, 20}}, [2]uint64{6, 28}},
		{"the next has the same pid", [2]said{{10, 6}, {12, 2}}, [2]uint64{6, 30}},
		{"a seat is vacant", [2]said{{0, 0}, {12, 3}}, [2]uint64{6, 31}},
		{"its holder comes back in the other", [2]said{{13, 1}, {10, 9}}, [2]uint64{7, 34}},
	} {
		ranks := make([]messages.RankStatus, 2)
		for seat, s := range step.seats {
			if ranks[seat].PID = s.pid; s.pid == 0 {
				ranks[seat].State = messages.RankVacant
			}
		}
		c.update(ranks, func(seat int) stats {
			if n := step.seats[seat].calls; n > 0 {
				return barriers(n)
			}
			return nil
		})
		for seat, want := range step.want {
			if got := c.sums[seat]["barrier"]; got != barriers(want)["barrier"] {
				t.Fatalf("%s: seat %d has %+v, want %d calls", step.what, seat, got, want)
			}
		}
	}
}

func TestSeriesAreBoundedInALargeJob(t *testing.T) {
	job := NewJob()
	for _, c := range []struct {
		size, blocks int
		last         string
	}{
		{256, 256, `muster_calls_total{op="barrier",rank="255"} 1`},
		{257, 129, `muster_calls_total{op="barrier",rank="256-257"} 1`},
		{65536, 256, `muster_calls_total{op="barrier",rank="0-255"} 256`},
	} {
		job.calls.update(make([]messages.RankStatus, c.size), func(int) stats { return barriers(1) })
		if n := strings.Count(scrape(t, job, c.last), `rank="`); n != 3*c.blocks {
			t.Errorf("%d ranks have %d series, want %d", c.size, n, 3*c.blocks)
		}
	}
}

func TestAPeerCannotMakeUpACause(t *testing.T) {
	job := NewJob()
	job.Observe(history.Event{Kind: history.Loss, Cause: "\xff\"}\nmuster_epoch 9"})
	text := scrape(t, job, `muster_losses_total{cause="unknown"} 1`, "muster_epoch 0", "muster_root_up 0")
	if n := strings.Count(text, "\nmuster_losses_total"); n != len(history.Causes()) {
		t.Errorf("there are %d causes", n)
	}
}

func TestStalledClientsKeepNoScraperOut(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = newServer(NewJob())
	server.Config.ReadTimeout = 0 // so that only their number ends any
	server.Start()
	defer server.Close()
	stalled := make([]net.Conn, 3*maxClients)
	for i := range stalled {
		conn, err := net.Dial("tcp", server.Listener.Addr().String())
		must(t, err)
		defer func() { _ = conn.Close() }()
		stalled[i] = conn
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/metrics", nil)
	must(t, err)
	answer, err := server.Client().Do(request)
	must(t, err)
	if must(t, answer.Body.Close()); answer.StatusCode != http.StatusOK {
		t.Fatal(answer.Status)
	}
	for _, conn := range stalled[:2*maxClients+1] {
		must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
		_, err := io.ReadAll(conn)
		must(t, err)
	}
}
