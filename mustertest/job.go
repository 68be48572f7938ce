// Package mustertest runs a program's ranks inside a test, on a network in memory, and
// kills, freezes and cuts them off on request.
//
// A job has a real root and supervisor, and each rank is a goroutine on a host of its own.
// Inside a testing/synctest bubble, its time-outs take no time.
package mustertest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/memnet"
	"github.com/muster/muster/messages"
)

const (
	defaultTimeout = 30 * time.Second
	// A job that nobody waits for gets this many times Config.Timeout.
	unattended = 10
	// maxFailures is how often Main may fail on one host, kills aside.
	maxFailures = 10

	// These two are short for tests on the real clock. Main may change them.
	failureTimeout = 500 * time.Millisecond
	vacancyTimeout = 500 * time.Millisecond
	// unwindTimeout is how long a process has to return, and to close its sockets, once
	// the job is over.
	unwindTimeout = 5 * time.Second
)

// Config describes a job.
type Config struct {
	// Size is the number of seats. MinSize lets the job go on with fewer ranks, and Spares
	// is how many more processes wait for a seat. With either, each cfg.Rank is AnyRank.
	Size, MinSize, Spares int
	// Main is one process's life. It passes cfg, with any changes but to its ID, Net
	// and System, to muster.Run or muster.Join, and returns when ctx ends. Whatever it
	// keeps in its own variables is that process's memory.
	//
	// A process that is killed, returns an error or panics is replaced. After ten
	// failures of its own on one host, the job ends. To stand for a machine that is gone,
	// a replacement may wait for ctx instead of joining.
	Main func(ctx context.Context, cfg muster.Config) error
	// Timeout is how long a method of the Job waits before it fails the test: 30 s by
	// default. The job as a whole has ten times as long.
	Timeout time.Duration
}

// Job is a running job. Its methods may be called from any goroutine. That includes Main's,
// but Main may begin before Start returns, so hand it the Job through a channel.
type Job struct {
	t       testing.TB
	cfg     Config
	net     *memnet.Network
	console muster.NetSettings // of the root's host
	cancel  context.CancelFunc
	ended   chan struct{} // closed once err is final

	mu        sync.Mutex
	id        muster.ID
	processes map[string]*process // all that were ever started, by StartID
	seats     map[int]*process    // the last to hold each
	changed   chan struct{}       // closed and replaced when seats changes
	failures  map[int]int         // by host
	err       error
	over      bool // the test has ended, and must not be logged to
}

// Start starts a job. When the test ends, the job is killed if it still runs, and the test
// fails if a process has not returned or has left a socket open.
func Start(t testing.TB, cfg Config) *Job {
	t.Helper()
	if err := cfg.check(); err != nil {
		t.Fatalf("mustertest: %v", err)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	ctx, cancel := context.WithCancel(context.Background())
	j := &Job{
		t: t, cfg: cfg, net: memnet.New(memnet.Config{Buffer: 1 << 20}), cancel: cancel,
		ended: make(chan struct{}), changed: make(chan struct{}),
		processes: map[string]*process{}, seats: map[int]*process{}, failures: map[int]int{},
	}
	j.console = muster.NetSettings{Transport: j.net.Start(rootAddr)}
	t.Cleanup(j.cleanUp)
	go j.supervise(ctx)
	return j
}

func (c Config) check() error {
	switch {
	case c.Size < 1 || c.Size > maxHosts:
		return fmt.Errorf("the Size is %d: want 1 to %d", c.Size, maxHosts)
	case c.MinSize < 0 || c.MinSize > c.Size:
		return fmt.Errorf("the MinSize is %d: want 1 to Size, which is %d", c.MinSize, c.Size)
	case c.Spares < 0 || c.Spares > maxHosts-c.Size:
		return fmt.Errorf("there are %d Spares: want 0 to %d", c.Spares, maxHosts-c.Size)
	case c.Main == nil:
		return errors.New("there is no Main")
	case c.Timeout < 0 || c.Timeout > math.MaxInt64/unattended:
		return fmt.Errorf("the Timeout of %v is out of range", c.Timeout)
	}
	return nil
}

func (j *Job) supervise(ctx context.Context) {
	defer close(j.ended)
	limit := unattended * j.cfg.Timeout
	defer time.AfterFunc(limit, func() { j.hang(fmt.Sprintf("the job has not ended after %v", limit)) }).Stop()
	verdict := supervisor.Run(ctx, system, supervisor.Config{
		Size: j.cfg.Size, MinSize: j.cfg.MinSize, Spares: j.cfg.Spares, VacancyTimeout: vacancyTimeout,
		Member: starter{j},
		Policy: supervisor.RestartFailed,
		// A test may kill as often as it likes. Job.exited counts the other failures.
		MaxRestarts: math.MaxInt32,
		Backoff:     100 * time.Microsecond,
		Grace:       2 * failureTimeout,
		Root:        root.Config{Listen: rootAddr.String() + ":0", Net: j.console},
	}, j.observe)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.err = cmp.Or(j.err, verdict.Err)
}

func (j *Job) observe(event any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch e := event.(type) {
	case messages.MemberSeated:
		j.seat(e.Rank, j.processes[e.StartID])
	case messages.MemberEvicted:
		j.logf("the process on %s is evicted: %s", e.Member.Host, e.Why)
	case messages.Formed:
		j.logf("epoch %d has formed", e.Epoch)
	case messages.Aborted:
		j.logf("epoch %d has failed: %v", e.Epoch, e.Err)
	}
}

// logf needs j.mu.
func (j *Job) logf(format string, args ...any) {
	if !j.over {
		j.t.Logf("mustertest: "+format, args...)
	}
}

// Wait returns nil once every rank's Main has returned nil, or else why the job has failed.
// If the job outlasts Config.Timeout, Wait fails the test with what "muster status" says.
func (j *Job) Wait() error {
	j.t.Helper()
	select {
	case <-j.ended:
	case <-time.After(j.cfg.Timeout):
		j.hang(fmt.Sprintf("the job has not ended after a wait of %v", j.cfg.Timeout))
		<-j.ended
	}
	j.awaitReturns()
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}

// hang fails the test and ends the job.
func (j *Job) hang(symptom string) {
	j.t.Helper()
	status := j.status()
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil && !j.over {
		err := fmt.Errorf("mustertest: %s: %s", symptom, status)
		j.t.Errorf("%v", err)
		j.end(err)
	}
}

// status returns the verdict, and a line for each rank.
func (j *Job) status() string {
	j.mu.Lock()
	inspector := muster.Inspector{ID: j.id, Net: j.console}
	j.mu.Unlock()
	report, err := inspector.Status(context.Background())
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	text.WriteString(report.Verdict)
	for _, r := range report.Ranks {
		fmt.Fprintf(&text, "\n\trank %d is %s", r.Rank, r.State)
		for _, w := range r.Waits {
			fmt.Fprintf(&text, "; in %s for %v", w.Op, time.Since(w.Since).Round(time.Millisecond))
		}
	}
	return text.String()
}

// end kills the job, unless it has ended. It needs j.mu.
func (j *Job) end(cause error) {
	j.err = cmp.Or(j.err, cause)
	j.cancel()
	for _, p := range j.processes {
		p.Kill()
	}
}

// awaitReturns waits for every Main, killed or not, so that the test may read what they
// wrote. It returns those that are late.
func (j *Job) awaitReturns() (late []*process) {
	j.mu.Lock()
	processes := slices.Collect(maps.Values(j.processes))
	j.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), unwindTimeout)
	defer cancel()
	for _, p := range processes {
		select {
		case <-p.returned:
		case <-ctx.Done():
			if !isClosed(p.returned) {
				late = append(late, p)
			}
		}
	}
	return late
}

func (j *Job) cleanUp() {
	j.mu.Lock()
	j.over = true
	j.end(nil)
	j.mu.Unlock()
	<-j.ended
	for _, p := range j.awaitReturns() {
		j.t.Errorf("mustertest: Main on %s has not returned, %v after its context ended", p.hostName(), unwindTimeout)
	}
	// Stopped actors let go of their sockets on goroutines of their own. A bubble's clock
	// stops with its test, and would leave those waiting for ever.
	deadline := time.Now().Add(unwindTimeout)
	if onFakeClock() {
		time.Sleep(unwindTimeout)
	}
	for len(j.net.Unclosed()) > 0 && time.Now().Before(deadline) {
		time.Sleep(time.Millisecond)
	}
	if open := j.net.Unclosed(); len(open) > 0 {
		j.t.Errorf("mustertest: these were never closed: %s", strings.Join(open, ", "))
	}
}

// onFakeClock reports whether a sleep is exact, as it is only in a synctest bubble.
func onFakeClock() bool {
	start := time.Now()
	time.Sleep(time.Nanosecond)
	return time.Since(start) == time.Nanosecond
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
