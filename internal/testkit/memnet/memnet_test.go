package memnet_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/testkit/memnet"
	"github.com/muster/muster/netio"
)

var (
	_ netio.Transport = (*memnet.Process)(nil)

	hostA = netip.MustParseAddr("192.0.2.1")
	hostB = netip.MustParseAddr("192.0.2.2")
)

const buffer = 1000

// pair is a connection from process a to a listener of process b.
type pair struct {
	*testing.T
	net       *memnet.Network
	a, b      *memnet.Process
	listener  net.Listener
	near, far net.Conn
}

func withPair(t *testing.T, test func(p *pair)) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New(memnet.Config{Seed: 1, Delay: time.Millisecond, Buffer: buffer, Backlog: 1})
		p := &pair{T: t, net: n, a: n.Start(hostA), b: n.Start(hostB)}
		var err error
		p.listener, err = p.b.Listen("tcp", ":0")
		p.is(err, nil)
		p.near, err = p.dial()
		p.is(err, nil)
		p.far, err = p.listener.Accept()
		p.is(err, nil)
		test(p)
	})
}

func (p *pair) is(err, want error) {
	p.Helper()
	if !errors.Is(err, want) {
		p.Fatalf("got error %v, want %v", err, want)
	}
}

func (p *pair) dial() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(p.Context(), time.Second)
	defer cancel()
	return p.a.Dial(ctx, "tcp", p.listener.Addr().String())
}

func (p *pair) write(c net.Conn, text string) {
	p.Helper()
	_, err := io.WriteString(c, text)
	p.is(err, nil)
}

// reads checks what c yields within a second, and how that ends: nil is EOF.
func (p *pair) reads(c net.Conn, want string, end error) {
	p.Helper()
	p.is(c.SetReadDeadline(time.Now().Add(time.Second)), nil)
	got, err := io.ReadAll(c)
	p.is(err, end)
	if string(got) != want {
		p.Fatalf("read %q, want %q", got, want)
	}
}

func TestStreamArrivesWholeAndHalfCloses(t *testing.T) {
	withPair(t, func(p *pair) {
		data := make([]byte, 50*buffer)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		go func() {
			_, _ = p.near.Write(data) // the reader checks the outcome
			_ = p.near.(interface{ CloseWrite() error }).CloseWrite()
		}()
		p.reads(p.far, string(data), nil)
		p.write(p.far, "reply")
		p.is(p.far.Close(), nil)
		p.reads(p.near, "reply", nil)
		_, err := p.near.Write(data)
		p.is(err, syscall.EPIPE)
	})
}

func TestFullBufferBlocksUntilDeadlineOrClose(t *testing.T) {
	withPair(t, func(p *pair) {
		p.is(p.near.SetDeadline(time.Now().Add(time.Second)), nil)
		n, err := p.near.Write(make([]byte, 2*buffer))
		p.is(err, os.ErrDeadlineExceeded)
		if n != buffer {
			p.Fatalf("wrote %d bytes into a buffer of %d", n, buffer)
		}
		p.is(p.near.SetWriteDeadline(time.Time{}), nil)
		time.AfterFunc(time.Hour, func() { _ = p.near.Close() })
		_, err = p.near.Write([]byte{0})
		p.is(err, net.ErrClosed)
	})
}

func TestCloseWithUnreadDataLosesWhatIsInFlight(t *testing.T) {
	withPair(t, func(p *pair) {
		p.write(p.far, "unread")
		time.Sleep(time.Second)
		p.write(p.near, "last words")
		p.is(p.near.Close(), nil)
		p.reads(p.far, "", syscall.ECONNRESET)
	})
}

func TestWriteToClosedPeerIsReset(t *testing.T) {
	withPair(t, func(p *pair) {
		p.is(p.far.Close(), nil)
		_, err := p.near.Write(make([]byte, 100*buffer))
		p.is(err, syscall.ECONNRESET)
	})
}

func TestListen(t *testing.T) {
	withPair(t, func(p *pair) {
		if got := p.near.RemoteAddr().(*net.TCPAddr).AddrPort(); got.Addr() != hostB || got.Port() == 0 {
			p.Fatalf("connected to %v", got)
		}
		_, err := p.b.Listen("tcp", p.listener.Addr().String())
		p.is(err, syscall.EADDRINUSE)
		_, err = p.a.Listen("tcp", p.listener.Addr().String())
		p.is(err, syscall.EADDRNOTAVAIL)

		queued, err := p.dial()
		p.is(err, nil)
		_, err = p.dial()
		p.is(err, context.DeadlineExceeded) // the backlog is full
		p.is(p.listener.Close(), nil)
		p.reads(queued, "", syscall.ECONNRESET)
		_, err = p.dial()
		p.is(err, syscall.ECONNREFUSED)
		if open := p.net.Unclosed(); len(open) != 3 {
			p.Fatalf("unclosed: %q, want both ends of the pair and the queued dial", open)
		}
	})
}

func TestOneWayCutHoldsDataUntilHealed(t *testing.T) {
	withPair(t, func(p *pair) {
		heal := p.net.Cut(hostA, hostB)
		p.write(p.near, "held")
		p.write(p.far, "passes")
		p.reads(p.far, "", os.ErrDeadlineExceeded)
		p.reads(p.near, "passes", os.ErrDeadlineExceeded)
		_, err := p.dial()
		p.is(err, context.DeadlineExceeded)

		rejoin := p.net.Isolate(hostB)
		heal()
		p.reads(p.far, "", os.ErrDeadlineExceeded)
		rejoin()
		p.reads(p.far, "held", os.ErrDeadlineExceeded)
	})
}

func TestPauseLosesNothing(t *testing.T) {
	withPair(t, func(p *pair) {
		resume := p.b.Pause()
		p.write(p.near, "in")
		p.write(p.far, "out")
		p.reads(p.far, "", os.ErrDeadlineExceeded)
		p.reads(p.near, "", os.ErrDeadlineExceeded)
		_, err := p.dial()
		p.is(err, nil)
		resume()
		p.reads(p.far, "in", os.ErrDeadlineExceeded)
		p.reads(p.near, "out", os.ErrDeadlineExceeded)
	})
}

func TestResetReachesBothEnds(t *testing.T) {
	withPair(t, func(p *pair) {
		p.write(p.near, "lost")
		if _, _, ok := p.net.Reset(false); !ok {
			p.Fatal("found nothing to reset")
		}
		p.reads(p.near, "", syscall.ECONNRESET)
		p.reads(p.far, "", syscall.ECONNRESET)
		if a, b, ok := p.net.Reset(false); ok {
			p.Fatalf("reset %v to %v twice", a, b)
		}
	})
}

func TestHalfOpenEndLearnsByWriting(t *testing.T) {
	withPair(t, func(p *pair) {
		told, unaware := p.near, p.far
		if a, _, _ := p.net.Reset(true); a.Addr() == hostB {
			told, unaware = unaware, told
		}
		p.reads(told, "", syscall.ECONNRESET)
		p.is(told.Close(), nil)
		p.reads(unaware, "", os.ErrDeadlineExceeded)
		p.write(unaware, "anybody there?")
		p.reads(unaware, "", syscall.ECONNRESET)
	})
}

func TestCrashAtWriteCutsItShort(t *testing.T) {
	withPair(t, func(p *pair) {
		second := p.net.AfterWrites(2)
		p.b.CrashAtWrite(2)
		p.write(p.far, "whole")
		n, err := p.far.Write(bytes.Repeat([]byte("x"), 2*buffer))
		if err == nil {
			p.Fatal("the fatal write succeeded")
		}
		<-second
		<-p.b.Crashed()
		p.reads(p.near, "whole"+string(bytes.Repeat([]byte("x"), n)), nil)
		_, err = p.dial()
		p.is(err, syscall.ECONNREFUSED)
		_, err = p.net.Start(hostB).Listen("tcp", p.listener.Addr().String())
		p.is(err, nil)
	})
}
