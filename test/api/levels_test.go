package api_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"regexp"
	"testing"

	"github.com/muster/muster"
)

// futureKinds is a transport on which the reply that has futureText is of a kind that
// no release knows.
type futureKinds struct{}

const futureText = "from the future"

// replyKind matches the start of an Envelope: its tag, its length, and the kind REPLY.
var replyKind = regexp.MustCompile("(?s)(\x4a.\x08)\x03")

func (futureKinds) Listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return futureListener{l}, err
}

func (futureKinds) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	return futureConn{conn}, err
}

type futureListener struct{ net.Listener }

func (l futureListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return futureConn{conn}, err
}

type futureConn struct{ net.Conn }

func (c futureConn) Write(b []byte) (int, error) {
	if text := bytes.Index(b, []byte(futureText)); text >= 0 {
		kinds := replyKind.FindAllIndex(b[:text], -1)
		b = bytes.Clone(b)
		b[kinds[len(kinds)-1][1]-1] = 9
	}
	return c.Conn.Write(b)
}

func TestUnknownKindOfDataIsNotTakenForAReply(t *testing.T) {
	ctx, groups := form(t, 2, func(c *muster.Config) { c.Net.Transport = futureKinds{} }, serving(map[string]muster.Handler{
		"ask": func(context.Context, int, []byte) ([]byte, error) { return nil, errors.New(futureText) },
	}))
	fails(t, errorOf(groups[0].Call(ctx, 1, "ask", nil))).is(muster.ErrMismatch).blames(0, 1).says("sent data of kind 9")
	poisoned(t, groups[1]).is(muster.ErrMismatch)
}
