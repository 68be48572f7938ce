package netio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func dialerHello() *wire.Hello {
	return &wire.Hello{Version: version, Nonce: make([]byte, nonceSize), From: 7, FailureTimeoutNs: int64(time.Hour)}
}

func rootHello(nonce string) *wire.Hello {
	return &wire.Hello{Version: version, Nonce: []byte(nonce), From: 9, Root: true}
}

func goAhead(*wire.Hello) error { return nil }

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

func TestWrongSecretIsRejected(t *testing.T) {
	root := newRoot(t)
	for _, secret := range []string{"", "guess", root.ID().Secret() + "x"} {
		wantError(t, dialRootError(t, Config{ID: newID(t, root.ID().Addr(), secret)}), ErrRejected, "secret")
	}
	join(t, root, Settings{})
}

func TestPeerThatStatesNoLevelHasTheFirst(t *testing.T) {
	root := newRoot(t)
	h := handshake{conn: connectTo(t, root.ID().Addr()), secret: root.ID().Secret()}
	theirs, err := h.asDialer(dialerHello(), goAhead)
	noError(t, err)
	if theirs.GetVersion() != 1 || theirs.GetLevel() != uint32(wire.OwnLevel) {
		t.Errorf("the root says %v", theirs)
	}
	if level := wire.LevelOf((*hidden.In(closing(root.Accept())(t))).GetLevel()); level != 1 {
		t.Errorf("the dialer has level %d", level)
	}
}

func TestListenerDropsWhatIsNotAHandshake(t *testing.T) {
	root, cable := newRoot(t), testjob.NewCable(t)
	join(t, root, Settings{Transport: cable})
	replay := cable.Recorded()[0]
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
		"long hello":       altered(func(h *wire.Hello) { h.Nonce = make([]byte, maxRecord) }),
		"http":             []byte("GET / HTTP/1.1\r\n\r\n"),
		"bad protobuf":     []byte(magic + "\x00\x02\xff\xff"),
		"huge record":      []byte(magic + "\xff\xff"),
		"noise":            bytes.Repeat([]byte("noise"), 200),
	} {
		t.Run(name, func(t *testing.T) {
			conn := connectTo(t, root.ID().Addr())
			_, err := conn.Write(data)
			noError(t, err)
			expectHangUp(t, conn)
		})
	}
	join(t, root, Settings{})
}

func TestDialerWritesWhileItWaitsForTheVerdict(t *testing.T) {
	near, far := net.Pipe()
	noError(t, far.SetDeadline(time.Now().Add(testjob.Patience)))
	want, dialed := []byte("heartbeat"), make(chan error)
	go func() {
		hello := dialerHello()
		hello.FailureTimeoutNs = int64(time.Millisecond)
		_, err := (&handshake{conn: near, heartbeat: want}).asDialer(hello, goAhead)
		dialed <- err
	}()
	_, answer, err := (&handshake{conn: far}).asListener(rootHello("nonce"), func() {})
	noError(t, err)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(far, got); !bytes.Equal(got, want) {
		t.Errorf("got %x, %v, want a heartbeat", got, err)
	}
	noError(t, errors.Join(answer(wire.Proof_ACCEPTED), <-dialed))
}

// impostor returns the ID of a listener that answers one dial as it likes.
func impostor(t *testing.T, secret string, answer func(net.Conn)) messages.ID {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { noError(t, listener.Close()) })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			answer(conn)
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}()
	return newID(t, listener.Addr().String(), secret)
}

func TestDialerChecksTheListener(t *testing.T) {
	cable := testjob.NewCable(t)
	recorded := closing(NewRootEndpoint(Config{Settings: Settings{Transport: cable}}, "127.0.0.1:0"))(t)
	join(t, recorded, Settings{})
	for name, c := range map[string]struct {
		answer []byte
		class  error
		says   string
	}{
		"newer version": {records(t, &wire.Hello{Version: version + 1, Root: true}), ErrRejected, "version"},
		"no proof":      {records(t, rootHello("n"), &wire.Proof{Verdict: wire.Proof_ACCEPTED}), ErrRejected, "secret"},
		"replay":        {cable.Recorded()[0], ErrRejected, "secret"},
		"not the root":  {records(t, dialerHello()), ErrRefused, "another endpoint"},
		"web server":    {[]byte("HTTP/1.1 400 Bad Request\r\n\r\n"), errNotMuster, "protocol"},
	} {
		t.Run(name, func(t *testing.T) {
			id := impostor(t, recorded.ID().Secret(), func(conn net.Conn) {
				_, _ = conn.Write(c.answer) // the dialer's error tells what came of it
			})
			wantError(t, dialRootError(t, Config{ID: id}), c.class, c.says)
		})
	}
}

// The MAC covers one byte of the verdict, which 256 and 258 share with known ones.
func TestUnknownVerdictIsARejection(t *testing.T) {
	for _, verdict := range []wire.Proof_Verdict{-1, 3, 256, 258} {
		id := impostor(t, "secret", func(conn net.Conn) {
			if _, answer, err := (&handshake{conn: conn, secret: "secret"}).asListener(rootHello("n"), func() {}); err == nil {
				_ = answer(verdict) // the dialer's error tells what came of it
			}
		})
		wantError(t, dialRootError(t, Config{ID: id}), ErrRejected, fmt.Sprint("verdict ", int(verdict)))
	}
}

// No fixed bytes can pass either side of a handshake: they lack the secret.
func FuzzHandshake(f *testing.F) {
	f.Add(records(f, dialerHello(), &wire.Proof{Mac: make([]byte, 32)}))
	f.Add(records(f, rootHello("theirs"), &wire.Proof{Mac: make([]byte, 32)}))
	f.Add(records(f, rootHello("theirs"), &wire.Proof{Verdict: wire.Proof_CROSSING}))
	f.Add([]byte(magic + "\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, side := range []func(*handshake) error{
			func(h *handshake) error { _, _, err := h.asListener(rootHello("ours"), func() {}); return err },
			func(h *handshake) error { _, err := h.asDialer(dialerHello(), goAhead); return err },
		} {
			input := bytes.NewReader(data)
			if side(&handshake{conn: duplex{input, io.Discard}, secret: "unknown to the fuzzer"}) == nil {
				t.Fatal("the handshake succeeded")
			}
			if read := len(data) - input.Len(); read > 2*(len(magic)+2+maxRecord) {
				t.Fatalf("a peer without the secret made us read %d bytes", read)
			}
		}
	})
}
