package netio

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/wire"
)

func connected(t *testing.T, a, b *Conn) {
	t.Helper()
	_, err := a.Write([]byte("hi"))
	noError(t, err)
	got := make([]byte, 2)
	if _, err := io.ReadFull(b, got); string(got) != "hi" {
		t.Fatalf("read %q, %v", got, err)
	}
}

func TestEachEndLearnsOfTheOther(t *testing.T) {
	root := newRoot(t)
	e := closing(NewEndpoint(Config{ID: root.ID(), FailureTimeout: time.Minute}))(t)
	dialed, accepted := closing(e.DialRoot(bounded(t)))(t), closing(root.Accept())(t)
	if want := (Peer{0, 10 * time.Second}); dialed.Peer != want {
		t.Errorf("the root is %+v, want %+v", dialed.Peer, want)
	}
	if want := (Peer{e.Number(), time.Minute}); accepted.Peer != want {
		t.Errorf("the dialer is %+v, want %+v", accepted.Peer, want)
	}
	for from, c := range map[uint64]*Conn{root.number: dialed, e.Number(): accepted} {
		if hello := *hidden.In(c); hello.GetFrom() != from || hello.GetLevel() != uint32(wire.OwnLevel) {
			t.Errorf("the hello of %d is %v", from, hello)
		}
	}
	connected(t, dialed, accepted)
}

func TestPairHasOneConnectionAtATime(t *testing.T) {
	root := newRoot(t)
	a, atA := join(t, root, Settings{})
	b, atB := join(t, root, Settings{})
	dialed, accepted := closing(a.Dial(bounded(t), atB))(t), closing(b.Accept())(t)
	_, err := a.Dial(bounded(t), atB)
	wantError(t, err, ErrConnected, "another connection")
	noError(t, accepted.Close())
	_, err = b.Dial(bounded(t), atA)
	wantError(t, err, ErrConnected, "another connection")
	noError(t, dialed.Close())
	connected(t, closing(b.Dial(bounded(t), atA))(t), closing(a.Accept())(t))
}

func TestOneOfTwoSimultaneousDialsSucceeds(t *testing.T) {
	for i := range 60 {
		t.Run("", func(t *testing.T) {
			root, s := newRoot(t), Settings{TCPOnly: i%2 == 0}
			var ends [2]*Endpoint
			var at [2]Address
			for i := range ends {
				ends[i], at[i] = join(t, root, s)
			}
			var conns [2]*Conn
			var errs [2]error
			var wg sync.WaitGroup
			for i, e := range ends {
				wg.Go(func() { conns[i], errs[i] = e.Dial(bounded(t), at[1-i]) })
			}
			wg.Wait()
			winner := 0
			if errs[0] != nil {
				winner = 1
			}
			wantError(t, errs[1-winner], ErrConnected, "another connection")
			connected(t, closing(conns[winner], errs[winner])(t), closing(ends[1-winner].Accept())(t))
		})
	}
}

func TestCloseLeavesOnlyTheCallersConnections(t *testing.T) {
	root := newRoot(t)
	a, _ := join(t, root, Settings{})
	b, atB := join(t, root, Settings{})
	c, _ := join(t, root, Settings{})
	dialed, accepted := closing(a.Dial(bounded(t), atB))(t), closing(b.Accept())(t)
	neverAccepted := closing(c.Dial(bounded(t), atB))(t)
	noError(t, b.Close())

	connected(t, dialed, accepted)
	expectHangUp(t, neverAccepted)
	_, err := c.Dial(bounded(t), atB)
	wantError(t, err, ErrRefused, atB.HostPort)
	_, acceptErr := b.Accept()
	_, listenErr := b.Listen()
	_, dialErr := b.DialRoot(bounded(t))
	for _, err := range []error{acceptErr, listenErr, dialErr} {
		wantError(t, err, net.ErrClosed, "closed")
	}
}

func TestSilentConnectionsMakeRoomForADialer(t *testing.T) {
	root := newRoot(t)
	oldest := connectTo(t, root.ID().Addr())
	for range maxUnproved + 20 {
		connectTo(t, root.ID().Addr())
	}
	join(t, root, Settings{})
	noError(t, oldest.SetDeadline(time.Now().Add(handshakeTimeout/2)))
	expectHangUp(t, oldest)
}

type brokenListener struct{ net.Listener }

func (l brokenListener) Accept() (net.Conn, error) {
	return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept4", syscall.ENOMEM)}
}

func TestListenerThatKeepsFailingIsReported(t *testing.T) {
	t.Parallel()
	broken := rerouted{listen: func(l net.Listener) net.Listener { return brokenListener{l} }}
	root := closing(NewRootEndpoint(Config{Settings: Settings{Transport: broken}}, "127.0.0.1:0"))(t)
	_, err := root.Accept()
	wantError(t, err, ErrLocal, root.ID().Addr())
	wantError(t, err, syscall.ENOMEM, syscall.ENOMEM.Error())
}

var errNoHairpin = errors.New("the gateway does not forward from the inside")

// behindNAT are the settings of a host that reaches nothing but its own loopback.
var behindNAT = Settings{Advertise: "gateway.invalid", Transport: rerouted{dial: func(address string) (string, error) {
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return "", errNoHairpin
	}
	return address, nil
}}}

func TestEndpointsOnOneHostNeedNoHairpinning(t *testing.T) {
	root := closing(NewRootEndpoint(Config{Settings: behindNAT}, ""))(t)
	a, _ := join(t, root, behindNAT)
	b, atB := join(t, root, behindNAT)
	for _, addr := range []string{root.ID().Addr(), atB.HostPort} {
		if !strings.HasPrefix(addr, "gateway.invalid:") {
			t.Errorf("%s is advertised, want the gateway", addr)
		}
	}
	connected(t, closing(a.Dial(bounded(t), atB))(t), closing(b.Accept())(t))
}

func TestLoopbackIsNotTakenForTheGateway(t *testing.T) {
	t.Parallel()
	otherJob := newRoot(t)
	silent := closing(net.Listen("tcp", "127.0.0.1:0"))(t)
	for _, local := range []string{otherJob.ID().Addr(), silent.Addr().String()} {
		id := newID(t, strings.Replace(local, "127.0.0.1", "gateway.invalid", 1), otherJob.ID().Secret())
		wantError(t, dialRootError(t, Config{ID: id, Settings: behindNAT}), errNoHairpin, "gateway")
	}
}
