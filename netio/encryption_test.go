package netio

import (
	"bytes"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/tlsconn"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func newEncryptedRoot(t *testing.T) *Endpoint {
	return closing(NewRootEndpoint(Config{ID: messages.ID{}.WithEncryption()}, "127.0.0.1:0"))(t)
}

func encryptedHello(hello *wire.Hello) *wire.Hello {
	hello.Encrypted = true
	return hello
}

func TestOnlyTheOwnUsersUnixSocketsGoWithoutTLS(t *testing.T) {
	for name, c := range map[string]struct {
		settings    Settings
		anotherUser bool
		tls         bool
	}{
		"unix":         {tls: runtime.GOOS != "linux"},
		"another user": {anotherUser: true, tls: true},
		"tcp":          {settings: Settings{TCPOnly: true}, tls: true},
		"transport":    {settings: Settings{Transport: testjob.NewCable(t)}, tls: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := newEncryptedRoot(t)
			dialer, _ := join(t, root, c.settings)
			listener, at := join(t, root, c.settings)
			if c.anotherUser {
				dialer.user++
			}
			near, far := closing(dialer.Dial(bounded(t), at))(t), closing(listener.Accept())(t)
			for _, conn := range []*Conn{near, far} {
				_, isTLS := conn.Conn.(*tlsconn.Conn)
				if _, isUnix := conn.Conn.(*net.UnixConn); isTLS != c.tls || isUnix == c.tls {
					t.Errorf("the connection is a %T", conn.Conn)
				}
			}
			want := bytes.Repeat([]byte("more than an unproved peer may send"), 10_000)
			go func() { _, _ = near.Write(want); _ = near.Close() }() // the read shows that it came
			if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, want) {
				t.Errorf("got %d of %d bytes: %v", len(got), len(want), err)
			}
		})
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestEncryptedAndPlainEndpointsRefuseEachOther(t *testing.T) {
	plain := newID(t, "127.0.0.1:1", "secret") // no root is dialed
	says := map[bool]string{true: "this process is encrypted, and the peer is not", false: "the peer is encrypted, and this process is not"}
	for _, tcpOnly := range []bool{false, true} {
		for _, ids := range [][2]messages.ID{{plain, plain.WithEncryption()}, {plain.WithEncryption(), plain}} {
			s, log := Settings{Listen: "127.0.0.1", TCPOnly: tcpOnly}, make(logLines, 16)
			dialer := closing(NewEndpoint(Config{ID: ids[0], Settings: s}))(t)
			listener := closing(NewEndpoint(Config{ID: ids[1], Settings: s, Logger: zerolog.New(log).Level(zerolog.WarnLevel)}))(t)
			at, err := listener.Listen()
			noError(t, err)
			_, err = dialer.Dial(bounded(t), at)
			wantError(t, err, ErrRejected, says[ids[0].Encrypted()])
			select {
			case line := <-log:
				wantError(t, errors.New(line), nil, says[ids[1].Encrypted()])
			case <-bounded(t).Done():
				t.Fatal("the listener logs nothing")
			}

			at.Endpoint += 2 // as when another job has taken the port of a rank that died
			_, err = dialer.Dial(bounded(t), at)
			wantError(t, err, ErrRefused, "another endpoint")
		}
	}
}

func TestNoProofIsSentOrTakenInClear(t *testing.T) {
	root := newEncryptedRoot(t)
	for _, hello := range []*wire.Hello{dialerHello(), encryptedHello(dialerHello())} {
		h := handshake{conn: connectTo(t, root.ID().Addr()), secret: root.ID().Secret()}
		noError(t, errors.Join(h.write(hello), h.read(&wire.Hello{})))
		_ = h.write(&wire.Proof{Mac: h.mac("dialer", h.transcript, 0)}) // the listener may have hung up
		if verdict := (&wire.Proof{}); h.read(verdict) == nil {
			t.Errorf("a proof in clear got the verdict %v", verdict)
		}
	}
	join(t, root, Settings{})

	plain, cable := newRoot(t), testjob.NewCable(t)
	wantError(t, dialRootError(t, Config{ID: plain.ID().WithEncryption(), Settings: Settings{Transport: cable}}), ErrRejected, "the peer is not")
	sent, question := cable.Recorded(), records(t, &wire.Hello{Version: version, From: 1, Encrypted: true})
	if len(sent) != 2 || !tlsconn.Begins(sent[0]) || !bytes.Equal(sent[1], question) {
		t.Errorf("the dialer sent %.64q", sent)
	}
}

// hangingUp drops its first connection, as a root does that is stopping.
type hangingUp struct {
	net.Listener
	done atomic.Bool
}

func (l *hangingUp) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil && !l.done.Swap(true) {
		_ = conn.Close() // it has carried nothing
		return l.Listener.Accept()
	}
	return conn, err
}

func TestHangUpIsNotTakenForAPlainPeer(t *testing.T) {
	transport := rerouted{listen: func(l net.Listener) net.Listener { return &hangingUp{Listener: l} }}
	root := closing(NewRootEndpoint(Config{ID: messages.ID{}.WithEncryption(), Settings: Settings{Transport: transport}}, "127.0.0.1:0"))(t)
	if err := dialRootError(t, Config{ID: root.ID()}); err == nil || errors.Is(err, ErrRejected) || !strings.Contains(err.Error(), "TLS") {
		t.Errorf("got %v, want an error that is worth another dial", err)
	}
	join(t, root, Settings{})
}

func TestWrongSecretIsRejectedWithinTLS(t *testing.T) {
	root := newEncryptedRoot(t)
	wantError(t, dialRootError(t, Config{ID: newID(t, root.ID().Addr(), "guess").WithEncryption()}), ErrRejected, "the secret is wrong")
	join(t, root, Settings{})
}

// fixed is a peer that sends fixed bytes.
type fixed struct {
	net.Conn
	input *bytes.Reader
}

func (f fixed) Read(p []byte) (int, error)  { return f.input.Read(p) }
func (f fixed) Write(p []byte) (int, error) { return len(p), nil }

// No fixed bytes can pass either side of an encrypted handshake, or make it read much.
func FuzzEncryptedHandshake(f *testing.F) {
	near, far := net.Pipe()
	go func() { _, _ = tlsconn.Client(near) }() // it ends with the pipe
	clientHello := make([]byte, tlsconn.MaxUnproved)
	n, err := far.Read(clientHello)
	noError(f, errors.Join(err, far.Close()))
	f.Add(clientHello[:n])
	f.Add(records(f, dialerHello(), &wire.Proof{Mac: make([]byte, 32)}))
	f.Add(records(f, encryptedHello(dialerHello()), &wire.Proof{Mac: make([]byte, 32)}))
	// One handshake message of 60 KiB, in records of 8 KiB.
	f.Add(bytes.Repeat(append([]byte("\x16\x03\x01\x20\x00\x01\x00\xf0\x00"), make([]byte, 8<<10-4)...), 8))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, side := range []func(*handshake) error{
			func(h *handshake) error {
				_, _, err := h.asListener(encryptedHello(rootHello("ours")), func() {})
				return err
			},
			func(h *handshake) error { _, err := h.asDialer(encryptedHello(dialerHello()), goAhead); return err },
		} {
			peer := fixed{input: bytes.NewReader(data)}
			if side(&handshake{conn: peer, socket: peer, secret: "unknown to the fuzzer"}) == nil {
				t.Fatal("the handshake succeeded")
			}
			if read := len(data) - peer.input.Len(); read > tlsconn.MaxUnproved {
				t.Fatalf("a peer without the secret made us read %d bytes", read)
			}
		}
	})
}
