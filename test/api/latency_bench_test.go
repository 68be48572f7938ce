package api_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

// partner describes rank 1 of a job of two, which runs as a process.
type partner struct {
	Token   string
	TCPOnly bool
}

const echoTag = 0

func init() { programs["echo"] = echoProgram }

// echoProgram returns each message of rank 0.
func echoProgram(c *testjob.Child) error {
	var p partner
	argErr := c.Arg(&p)
	id, err := muster.ParseID(p.Token)
	if err = errors.Join(argErr, err); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), never)
	defer cancel()
	g, err := muster.Join(ctx, muster.Config{ID: id, Rank: 1, Size: 2, FailureTimeout: never, Net: muster.NetSettings{TCPOnly: p.TCPOnly}})
	if err != nil {
		return err
	}
	buf := make([]byte, mib)
	for err == nil {
		var m muster.Message
		if m, err = g.RecvInto(ctx, 0, echoTag, buf); err == nil {
			err = g.Send(ctx, 0, echoTag, m.Data)
		}
	}
	if errors.Is(err, muster.ErrPeerClosed) {
		return g.Close()
	}
	return err
}

func noFailure(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// alone returns the group of a job of one.
func alone(tb testing.TB) *muster.Group {
	g, err := muster.Join(tb.Context(), muster.Config{Size: 1, HostRoot: true})
	noFailure(tb, err)
	tb.Cleanup(func() { noFailure(tb, g.Close()) })
	return g
}

// withEcho returns rank 0 of a job whose rank 1 is echoProgram, with as many threads.
func withEcho(tb testing.TB, options ...option) (*muster.Group, *testjob.Process) {
	root, err := muster.NewRoot(muster.RootConfig{Listen: loopback})
	noFailure(tb, err)
	tb.Cleanup(func() { noFailure(tb, root.Close()) })
	cfg := muster.Config{ID: root.ID(), Size: 2, FailureTimeout: never}
	for _, o := range options {
		o(&cfg)
	}
	tb.Setenv("GOMAXPROCS", strconv.Itoa(runtime.GOMAXPROCS(0)))
	echo := testjob.Start(tb, "echo", partner{root.ID().Token(), cfg.Net.TCPOnly})
	g, err := muster.Join(tb.Context(), cfg)
	noFailure(tb, err)
	tb.Cleanup(func() { _ = g.Close() }) // a test may have ended its peer
	return g, echo
}

// thereAndBack sends buf to a rank, and receives into it what that rank sends.
func thereAndBack(ctx context.Context, g *muster.Group, peer int, buf []byte) error {
	err := g.Send(ctx, peer, echoTag, buf)
	if err == nil {
		_, err = g.RecvInto(ctx, peer, echoTag, buf)
	}
	return err
}

func benchmarkThereAndBack(b *testing.B, g *muster.Group, peer int) {
	ctx, buf := b.Context(), make([]byte, 8)
	b.ReportAllocs()
	for b.Loop() {
		noFailure(b, thereAndBack(ctx, g, peer, buf))
	}
}

func BenchmarkSendToSelf(b *testing.B) { benchmarkThereAndBack(b, alone(b), 0) }

// BenchmarkRoundTrip is between two processes. Run it with GOMAXPROCS=1 as well.
func BenchmarkRoundTrip(b *testing.B) {
	for name, options := range map[string][]option{"machine": nil, "tcp": {tcpOnly}} {
		b.Run(name, func(b *testing.B) {
			g, _ := withEcho(b, options...)
			benchmarkThereAndBack(b, g, 1)
		})
	}
}
