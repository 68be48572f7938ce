package mesh

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func connectTo(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	noError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	noError(t, conn.SetDeadline(time.Now().Add(testjob.Patience)))
	return conn
}

func dialerHello() *wire.Hello {
	return &wire.Hello{Version: version, Nonce: noise(nonceSize), From: 7, FailureTimeoutNs: int64(time.Hour)}
}

func rootHello(nonce string) *wire.Hello {
	return &wire.Hello{Version: version, Nonce: []byte(nonce), From: 9, Root: true}
}

func goAhead() error { return nil }

// authenticated returns a bare connection that the root has accepted, and what was sent on it.
func authenticated(t *testing.T, root *station) (net.Conn, []byte) {
	t.Helper()
	conn := connectTo(t, root.ID().Addr())
	var sent bytes.Buffer
	h := handshake{conn: duplex{conn, io.MultiWriter(conn, &sent)}, secret: root.ID().Secret()}
	_, err := h.asDialer(dialerHello(), goAhead)
	noError(t, err)
	return conn, sent.Bytes()
}

type duplex struct {
	io.Reader
	io.Writer
}

func records(t testing.TB, hello *wire.Hello, proofs ...*wire.Proof) []byte {
	h := handshake{conn: &bytes.Buffer{}}
	noError(t, h.write(hello))
	for _, proof := range proofs {
		noError(t, h.write(proof))
	}
	return h.transcript
}

func encodedFrame(frame *wire.Frame, payload []byte) []byte {
	return append(appendHeader(nil, frame, len(payload)), payload...)
}

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was kept")
	}
}

// stillServes checks that the next thing the root hears of is an honest frame.
func (s *station) stillServes() {
	s.t.Helper()
	l, _ := s.peer(Config{}).RootLink()
	l.Send(High, numbered(42), nil)
	s.expectFrame(42)
}

func TestWrongSecretIsRejected(t *testing.T) {
	root := newRootStation(t)
	for _, secret := range []string{"", "guess", root.ID().Secret() + "x"} {
		id, err := messages.NewID(root.ID().Addr(), secret)
		noError(t, err)
		if down := dialRoot(t, id, Config{}).expectDown(Rejected); !errors.Is(down.Err, errSecret) {
			t.Errorf("got %v", down.Err)
		}
	}
	root.stillServes()
}

func TestListenerDropsWhatIsNotAHandshake(t *testing.T) {
	root := newRootStation(t)
	conn, replay := authenticated(t, root)
	noError(t, conn.Close())
	root.expectDown(Broken)
	altered := func(change func(*wire.Hello)) []byte {
		hello := dialerHello()
		change(hello)
		return records(t, hello)
	}
	for name, data := range map[string][]byte{
		"replay":           replay,
		"no proof":         records(t, dialerHello(), &wire.Proof{}),
		"newer version":    altered(func(h *wire.Hello) { h.Version++ }),
		"another endpoint": altered(func(h *wire.Hello) { h.To = 5 }),
		"no sender":        altered(func(h *wire.Hello) { h.From = 0 }),
		"long hello":       altered(func(h *wire.Hello) { h.Nonce = noise(maxGreeting) }),
		"http":             []byte("GET / HTTP/1.1\r\n\r\n"),
		"bad protobuf":     []byte(magic + "\x00\x02\xff\xff"),
		"huge frame":       bytes.Repeat([]byte{0xff}, prefixSize),
		"noise":            noise(1000),
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectTo(t, root.ID().Addr())
			_, err := conn.Write(slices.Concat(data, encodedFrame(numbered(1), nil)))
			noError(t, err)
			expectHangUp(t, conn)
		})
	}
	root.stillServes()
}

func TestDialerWritesWhileItWaitsForTheVerdict(t *testing.T) {
	near, far := net.Pipe()
	noError(t, far.SetDeadline(time.Now().Add(testjob.Patience)))
	dialed := make(chan error)
	go func() {
		hello := dialerHello()
		hello.FailureTimeoutNs = int64(time.Millisecond)
		_, err := (&handshake{conn: near}).asDialer(hello, goAhead)
		dialed <- err
	}()
	_, answer, err := (&handshake{conn: far}).asListener(rootHello("nonce"))
	noError(t, err)
	want := encodedFrame(heartbeat(), nil)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(far, got); !bytes.Equal(got, want) {
		t.Errorf("got %x, %v, want a heartbeat", got, err)
	}
	noError(t, errors.Join(answer(wire.Proof_ACCEPTED), <-dialed))
}

// impostor returns the ID of a listener that answers with fixed bytes.
func impostor(t *testing.T, secret string, answer []byte) messages.ID {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { noError(t, listener.Close()) })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write(answer) // the dialer's event tells what came of it
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	id, err := messages.NewID(listener.Addr().String(), secret)
	noError(t, err)
	return id
}

func TestDialerChecksTheListener(t *testing.T) {
	cable := testjob.NewCable(t)
	recorded := newStation(t)
	var err error
	recorded.Endpoint, recorded.own, err = NewRootEndpoint(Config{Settings: Settings{Transport: cable}}, "127.0.0.1:0", recorded.deliver)
	noError(t, err)
	recorded.stillServes()
	for name, c := range map[string]struct {
		answer []byte
		reason Reason
		says   string
	}{
		"newer version": {records(t, &wire.Hello{Version: version + 1, Root: true}), Rejected, "version"},
		"no proof":      {records(t, rootHello("n"), &wire.Proof{Verdict: wire.Proof_ACCEPTED}), Rejected, "secret"},
		"replay":        {cable.Recorded()[0], Rejected, "secret"},
		"not the root":  {records(t, dialerHello()), Refused, "another endpoint"},
		"web server":    {[]byte("HTTP/1.1 400 Bad Request\r\n\r\n"), Broken, "protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			down := dialRoot(t, impostor(t, recorded.ID().Secret(), c.answer), Config{}).expectDown(c.reason)
			if !strings.Contains(down.Err.Error(), c.says) {
				t.Errorf("%q does not say %q", down.Err, c.says)
			}
		})
	}
}

func TestSilentStrangersAreEvicted(t *testing.T) {
	root := newRootStation(t)
	oldest := connectTo(t, root.ID().Addr())
	for range maxStrangers + 20 {
		connectTo(t, root.ID().Addr())
	}
	root.stillServes()
	noError(t, oldest.SetDeadline(time.Now().Add(handshakeTimeout/2)))
	expectHangUp(t, oldest)
}

// No fixed bytes can pass either side of a handshake: they lack the secret.
func FuzzHandshake(f *testing.F) {
	f.Add(records(f, dialerHello(), &wire.Proof{Mac: noise(32)}))
	f.Add(records(f, rootHello("theirs"), &wire.Proof{Mac: noise(32)}))
	f.Add(records(f, rootHello("theirs"), &wire.Proof{Verdict: wire.Proof_CROSSING}))
	f.Add([]byte(magic + "\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, side := range []func(*handshake) error{
			func(h *handshake) error { _, _, err := h.asListener(rootHello("ours")); return err },
			func(h *handshake) error { _, err := h.asDialer(dialerHello(), goAhead); return err },
		} {
			input := bytes.NewReader(data)
			if side(&handshake{conn: duplex{input, io.Discard}, secret: "unknown to the fuzzer"}) == nil {
				t.Fatal("the handshake succeeded")
			}
			if read := len(data) - input.Len(); read > 2*(len(magic)+2+maxGreeting) {
				t.Fatalf("a stranger made us read %d bytes", read)
			}
		}
	})
}
