package api_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

func bounded(t *testing.T) context.Context { return within(t, testjob.Patience) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func sameBytes(what string, got, want []byte) error {
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%s: got %d bytes %.16x, want %d bytes %.16x", what, len(got), got, len(want), want)
	}
	return nil
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

func receive[T any](t *testing.T, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(testjob.Patience + slack):
		t.Fatalf("gave up waiting for %s", what)
	}
	return v
}

// eventually polls for what has no event of its own.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	for ctx := bounded(t); ; time.Sleep(2 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if ctx.Err() != nil {
			t.Fatal(err)
		}
	}
}

func noLaterThan(t *testing.T, began time.Time, promised time.Duration) {
	t.Helper()
	if took := time.Since(began); took > promised+slack {
		t.Errorf("took %v, want at most %v", took, promised)
	}
}

// pending is a call that runs in the background.
type pending[T any] struct {
	t       *testing.T
	done    chan struct{}
	outcome T
	failure error
}

func start[T any](t *testing.T, call func() (T, error)) *pending[T] {
	p := &pending[T]{t: t, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.outcome, p.failure = call()
	}()
	return p
}

type task = pending[struct{}]

func do(t *testing.T, call func() error) *task {
	return start(t, func() (struct{}, error) { return struct{}{}, call() })
}

func (p *pending[T]) result() (T, error) {
	p.t.Helper()
	receive(p.t, "a call to return", p.done)
	return p.outcome, p.failure
}

func (p *pending[T]) err() error {
	p.t.Helper()
	_, err := p.result()
	return err
}

func (p *pending[T]) value() T {
	p.t.Helper()
	must(p.t, p.err())
	return p.outcome
}

func (p *pending[T]) stillWaits() {
	p.t.Helper()
	select {
	case <-p.done:
		p.t.Fatalf("the call returned too early, with error %v", p.failure)
	default:
	}
}

func values[T any](all []*pending[T]) (results []T) {
	for _, p := range all {
		p.t.Helper()
		results = append(results, p.value())
	}
	return results
}

// startEach runs f on every group at once.
func startEach(t *testing.T, groups []*muster.Group, f func(*muster.Group) error) (all []*task) {
	for _, g := range groups {
		all = append(all, do(t, func() error { return f(g) }))
	}
	return all
}

// each is startEach for calls that must succeed. One rank's failure ends the others' waits.
func each(t *testing.T, groups []*muster.Group, f func(*muster.Group) error) {
	t.Helper()
	values(startEach(t, groups, func(g *muster.Group) error {
		err := f(g)
		if err != nil {
			err = fmt.Errorf("rank %d of %d: %w", g.Rank(), g.Size(), err)
			g.Abort(err)
		}
		return err
	}))
}

// healthy proves that the groups still work.
func healthy(ctx context.Context, t *testing.T, groups ...*muster.Group) {
	t.Helper()
	each(t, groups, func(g *muster.Group) error { return errors.Join(g.Barrier(ctx), g.Err()) })
}

func recvError(ctx context.Context, g *muster.Group, from, tag int) error {
	return errorOf(g.Recv(ctx, from, tag))
}

func recvExactly(ctx context.Context, g *muster.Group, from, tag int, want []byte) error {
	m, err := g.Recv(ctx, from, tag)
	if err != nil {
		return err
	}
	return sameBytes(fmt.Sprintf("message from %d with tag %d", m.From, m.Tag), m.Data, want)
}

func errorOf[T any](_ T, err error) error { return err }

// failure makes claims about an error, which must be a *muster.Error.
type failure struct {
	t   *testing.T
	err *muster.Error
}

func fails(t *testing.T, err error) failure {
	t.Helper()
	e, ok := errors.AsType[*muster.Error](err)
	if !ok {
		t.Fatalf("got %T %v, want a *muster.Error", err, err)
	}
	if strings.Contains(e.Error(), "\n") {
		t.Errorf("%q is not one line", e)
	}
	return failure{t, e}
}

func poisoned(t *testing.T, g *muster.Group) failure {
	t.Helper()
	receive(t, fmt.Sprint("the poison to reach rank ", g.Rank()), g.Done())
	return fails(t, g.Err()).is(muster.ErrAborted)
}

func (f failure) is(kinds ...error) failure {
	f.t.Helper()
	for _, kind := range kinds {
		if !errors.Is(f.err, kind) {
			f.t.Errorf("%q does not match %q", f.err, kind)
		}
	}
	return f
}

func (f failure) isNot(kind error) failure {
	f.t.Helper()
	if errors.Is(f.err, kind) {
		f.t.Errorf("%q matches %q", f.err, kind)
	}
	return f
}

func (f failure) blames(ranks ...int) failure {
	f.t.Helper()
	if !slices.Equal(f.err.Ranks, ranks) {
		f.t.Errorf("%q blames %v, want %v", f.err, f.err.Ranks, ranks)
	}
	return f
}

func (f failure) says(parts ...string) failure {
	f.t.Helper()
	contains(f.t, f.err.Error(), parts...)
	return f
}

// logbook collects a log.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logbook) record(c *muster.Config) { c.Logger = zerolog.New(l) }

func (l *logbook) await(t *testing.T, part string) {
	t.Helper()
	eventually(t, func() error {
		if !strings.Contains(l.String(), part) {
			return fmt.Errorf("the log never said %q:\n%s", part, l)
		}
		return nil
	})
}

// liveHeap is meaningful only in tests that are not parallel.
func liveHeap() int {
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func heapGrewAtMost(t *testing.T, before, allowed int) {
	t.Helper()
	if grown := liveHeap() - before; grown > allowed {
		t.Errorf("the heap grew by %d KiB, want at most %d KiB", grown/kib, allowed/kib)
	}
}
