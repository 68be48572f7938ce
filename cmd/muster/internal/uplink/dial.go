package uplink

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/netio"
)

// A launcher knocks ahead of the handshake, and a Port answers. The knock is itself a
// hello of the handshake, shorter than a real one, so any other root of any release
// answers with its own hello, and takes the hang-up that follows for no error.
var knock = func() []byte {
	hello, _ := proto.Marshal(&wire.Hello{Version: 1, From: 1}) // it has no field that could fail
	return append(binary.BigEndian.AppendUint16([]byte(rootsAnswer), uint16(len(hello))), hello...)
}()

const (
	portsAnswer = "launch"
	rootsAnswer = "muster"
)

// ErrPlainRoot means that a root has answered which takes no launchers.
var ErrPlainRoot = errors.New("the root there was not started with --nodes")

// Dialer is a launcher's end.
type Dialer struct {
	endpoint *netio.Endpoint
	cfg      netio.Config
}

// NewDialer returns a dialer for the root of cfg.ID. Set cfg.FailureTimeout.
func NewDialer(cfg netio.Config) (*Dialer, error) {
	cfg.Settings.Transport = knocker{}
	endpoint, err := netio.NewEndpoint(cfg)
	return &Dialer{endpoint, cfg}, err
}

// Dial makes one attempt, for which it resolves the root's name afresh.
func (d *Dialer) Dial(ctx context.Context) (*Link, error) {
	conn, err := d.endpoint.DialRoot(ctx)
	if err != nil {
		return nil, err
	}
	return newLink(conn, d.cfg.FailureTimeout), nil
}

// Listen returns this host's address by the rules for a rank, and keeps a port open
// there by which [Port.Probe] can tell that this process lives. Call it once, after Dial.
func (d *Dialer) Listen() (netio.Address, error) {
	address, err := d.endpoint.Listen()
	if err == nil {
		go func() {
			for {
				if conn, err := d.endpoint.Accept(); err == nil {
					_ = conn.Close() // it has carried nothing
				} else if errors.Is(err, net.ErrClosed) {
					return
				}
			}
		}()
	}
	return address, err
}

// Close leaves the links open.
func (d *Dialer) Close() { _ = d.endpoint.Close() }

// knocker is the transport of a Dialer.
type knocker struct{}

func (knocker) Listen(network, address string) (net.Listener, error) {
	return net.Listen(network, address)
}

func (knocker) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	answer := make([]byte, len(portsAnswer))
	if _, err = conn.Write(knock); err == nil {
		_, err = io.ReadFull(conn, answer)
	}
	switch {
	case !keep():
		err = errors.New("it accepts connections, but does not answer")
	case err != nil:
	case string(answer) == portsAnswer:
		return conn, nil
	case string(answer) == rootsAnswer:
		err = ErrPlainRoot
	default:
		err = errors.New("what listens there is not muster")
	}
	_ = conn.Close()
	return nil, err
}
