package netio

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, class error, says string) {
	t.Helper()
	if err == nil || class != nil && !errors.Is(err, class) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want an error of class %q that says %q", err, class, says)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testjob.Patience)
	t.Cleanup(cancel)
	return ctx
}

// closing checks how something was opened, and closes it when the test ends.
func closing[T io.Closer](opened T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		noError(t, err)
		t.Cleanup(func() { _ = opened.Close() }) // the test may have done so
		return opened
	}
}

func newRoot(t *testing.T) *Endpoint { return closing(NewRootEndpoint(Config{}, "127.0.0.1:0"))(t) }

func newID(t *testing.T, addr, secret string) messages.ID {
	id, err := messages.NewID(addr, secret)
	noError(t, err)
	return id
}

// join returns an endpoint that has reached the root and listens. It fails the
// test if the root has accepted anything else first.
func join(t *testing.T, root *Endpoint, s Settings) (*Endpoint, Address) {
	t.Helper()
	e := closing(NewEndpoint(Config{ID: root.ID(), Settings: s}))(t)
	closing(e.DialRoot(bounded(t)))(t)
	if from := closing(root.Accept())(t).Peer.Endpoint; from != e.Number() {
		t.Fatalf("the root accepted endpoint %d, want %d", from, e.Number())
	}
	at, err := e.Listen()
	noError(t, err)
	return e, at
}

func dialRootError(t *testing.T, cfg Config) error {
	_, err := closing(NewEndpoint(cfg))(t).DialRoot(bounded(t))
	return err
}

func connectTo(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn := closing(net.Dial("tcp", addr))(t)
	noError(t, conn.SetDeadline(time.Now().Add(testjob.Patience)))
	return conn
}

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was kept")
	}
}

// rerouted is the system's sockets, with a say in where each dial goes and where
// each listener is.
type rerouted struct {
	dial   func(address string) (string, error)
	listen func(net.Listener) net.Listener
}

func (r rerouted) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	address, err := r.dial(address)
	if err != nil {
		return nil, err
	}
	return system{}.Dial(ctx, network, address)
}

func (r rerouted) Listen(network, address string) (net.Listener, error) {
	_, port, _ := net.SplitHostPort(address)
	listener, err := system{}.Listen(network, "127.0.0.1:"+port)
	if err == nil && r.listen != nil {
		listener = r.listen(listener)
	}
	return listener, err
}
