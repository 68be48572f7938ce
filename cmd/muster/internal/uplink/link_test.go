package uplink

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"time"

	"github.com/muster/muster/netio"
)

// script is a connection whose peer has said all that it will.
type script struct {
	net.Conn
	said    io.Reader
	written bytes.Buffer
	closed  bool
}

func (s *script) Read(p []byte) (int, error)    { return s.said.Read(p) }
func (s *script) Write(p []byte) (int, error)   { return s.written.Write(p) }
func (s *script) Close() error                  { s.closed = true; return nil }
func (*script) SetDeadline(time.Time) error     { return nil }
func (*script) SetReadDeadline(time.Time) error { return nil }

func linkOver(t *testing.T, s *script) *Link {
	l := newLink(&netio.Conn{Conn: s}, time.Hour)
	t.Cleanup(l.Close)
	return l
}

// FuzzLink holds that any text crosses a link as one message, and that a link which breaks
// delivers only the lines that were whole.
func FuzzLink(f *testing.F) {
	f.Add("two\nlines\r", []byte("\n\n{\"a\":1}\n[1,2]\n12"))
	f.Add("", []byte("{\"a\":\n1}\n"))
	f.Fuzz(func(t *testing.T, text string, rest []byte) {
		text = string([]rune(text)) // as JSON has it
		var sender script
		if err := linkOver(t, &sender).Send(text); err != nil {
			t.Fatal(err)
		}
		broken := errors.New("broken")
		l := linkOver(t, &script{said: iotest.OneByteReader(io.MultiReader(&sender.written, bytes.NewReader(rest), iotest.ErrReader(broken)))})
		var got string
		if err := l.Receive(&got); err != nil || got != text {
			t.Fatalf("%q arrives as %q: %v", text, got, err)
		}
		var message json.RawMessage
		for line := range bytes.Lines(rest) {
			line, whole := bytes.CutSuffix(line, []byte("\n"))
			if line = bytes.TrimSuffix(line, []byte("\r")); !whole || len(line) == 0 {
				continue
			}
			if err := l.Receive(&message); (err == nil) != json.Valid(line) || err == nil && !bytes.Equal(message, bytes.TrimSpace(line)) {
				t.Fatalf("%q arrives as %q: %v", line, message, err)
			} else if err != nil {
				return
			}
		}
		if err := l.Receive(&message); !errors.Is(err, broken) {
			t.Errorf("after the last whole line comes %q: %v", message, err)
		}
	})
}

// FuzzSort holds that only a knock leads to the head, and that the root gets all else unchanged.
func FuzzSort(f *testing.F) {
	f.Add(append(bytes.Clone(knock), "hello"...))
	f.Add(knock[:len(knock)-1])
	f.Add([]byte("\x16\x03\x01 and the rest of a TLS handshake"))
	f.Fuzz(func(t *testing.T, data []byte) {
		p := &Port{launchers: &branch{conns: make(chan net.Conn, 1)}, ranks: &branch{conns: make(chan net.Conn, 1)}}
		conn := &script{said: bytes.NewReader(data)}
		p.sort(conn)
		to, answer := p.ranks, ""
		want, knocked := bytes.CutPrefix(data, knock)
		if knocked {
			to, answer = p.launchers, portsAnswer
		}
		handed := len(p.launchers.conns) + len(p.ranks.conns)
		if len(data) < len(knock) {
			if handed > 0 || !conn.closed {
				t.Error("a connection that has ended is kept")
			}
			return
		}
		if len(to.conns) != 1 || handed != 1 || conn.written.String() != answer {
			t.Fatalf("it went astray, and was told %q", &conn.written)
		}
		if got, err := io.ReadAll(<-to.conns); err != nil || !bytes.Equal(got, want) {
			t.Errorf("it goes on with %q: %v", got, err)
		}
	})
}
