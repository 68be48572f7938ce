package netio

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/tlsconn"
	"github.com/muster/muster/internal/wire"
)

// refusalVersion is in the hello with which an encrypted listener turns a plain dialer
// away. The first release knows nothing of encryption. On another version it stops
// before it has sent its proof in clear, and does not call the secret wrong.
const refusalVersion = 443

const howToEncrypt = "--encrypt, MUSTER_ENCRYPT=1 or a musters:// token"

var (
	errNoSecret    = errors.New("encryption needs a secret, and the ID has none: set MUSTER_SECRET, or give NewID one")
	errAnotherUser = errors.New("another user listens on the Unix socket")
	errNoTLS       = errors.New("the TLS handshake failed")

	errEncryptionDiffers = classified{ErrRejected, errors.New("only one side is encrypted")}
	errPeerIsPlain       = classified{errEncryptionDiffers, errors.New("this process is encrypted, and the peer is not: give the peer " + howToEncrypt)}
	errPeerIsEncrypted   = classified{errEncryptionDiffers, errors.New("the peer is encrypted, and this process is not: give this process " + howToEncrypt)}
	errPeerCannotEncrypt = classified{errEncryptionDiffers, errors.New("this process is encrypted, and the peer is not: it runs an older release of muster, which cannot encrypt")}
)

// tlsStart is the error of reading a record where TLS begins. It holds the bytes read.
type tlsStart []byte

func (tlsStart) Error() string { return errNotMuster.Error() }

// newHandshake insists on TLS under an encrypted ID, except on the network "unix". That
// never leaves the machine, and no Transport carries it.
func (e *Endpoint) newHandshake(network string, socket net.Conn) *handshake {
	h := &handshake{conn: socket, secret: e.cfg.ID.Secret(), heartbeat: *hidden.In(&e.cfg)}
	if e.cfg.ID.Encrypted() && network != "unix" {
		h.socket = socket
	}
	return h
}

// within moves the handshake into a new TLS session, to which both proofs are then bound.
func (h *handshake) within(session *tlsconn.Conn, err error) error {
	if err != nil {
		return err
	}
	binding, err := session.Binding()
	h.conn, h.session, h.transcript = session, session, append([]byte("tls"), binding...)
	return err
}

// proved returns the connection for the caller's bytes, once the handshake has succeeded.
func (h *handshake) proved(socket net.Conn) net.Conn {
	if h.session == nil {
		return socket
	}
	h.session.Trust()
	return h.session
}

// wrongProof returns the error for a proof that does not match.
func (h *handshake) wrongProof() error {
	if h.session == nil {
		return errSecret
	}
	return fmt.Errorf("%w, or a proxy between the two ends TLS", errSecret)
}

// readHello reads a dialer's hello, from within TLS if the dialer begins that. It then
// calls began, since the hello is a round trip away.
func (h *handshake) readHello(theirs *wire.Hello, began func()) error {
	err := h.read(theirs)
	first, isTLS := errors.AsType[tlsStart](err)
	switch {
	case !isTLS:
		return err
	case h.socket == nil:
		return errPeerIsEncrypted
	}
	began()
	if err := h.within(tlsconn.Server(h.socket, first)); err != nil {
		return err
	}
	return h.read(theirs)
}

// refuseEncryption tells a dialer whether this listener is encrypted, and no more.
func (h *handshake) refuseEncryption(mine, theirs *wire.Hello) error {
	answer := &wire.Hello{Version: version, Level: mine.GetLevel(), From: mine.GetFrom(), Root: mine.GetRoot(), Encrypted: mine.GetEncrypted()}
	if mine.GetEncrypted() {
		answer.Version = refusalVersion
	}
	if h.write(answer) != nil || len(theirs.GetNonce()) == 0 { // without a nonce, it has only asked
		return errAbandoned
	}
	return encryptionError(mine, theirs)
}

// encryptionError says which side is not encrypted.
func encryptionError(mine, theirs *wire.Hello) error {
	switch {
	case !mine.GetEncrypted():
		return errPeerIsEncrypted
	case wire.LevelOf(theirs.GetLevel()) == wire.FirstLevel:
		return errPeerCannotEncrypt
	}
	return errPeerIsPlain
}

func checkListenersEncryption(mine, theirs *wire.Hello) error {
	switch {
	case mine.GetEncrypted() == theirs.GetEncrypted():
		return nil
	case !meantFor(mine, theirs):
		return errAnotherEndpoint
	}
	return encryptionError(mine, theirs)
}

// askWhetherPlain returns the error for a listener that has hung up on TLS because it is
// not encrypted, or else nil. A root that is stopping hangs up too, and is worth another
// dial. The question is a hello in clear, which every release answers. No proof follows it.
func (e *Endpoint) askWhetherPlain(ctx context.Context, peer uint64, network, addr string) error {
	socket, err := e.connect(ctx, network, addr)
	if err != nil {
		return nil
	}
	defer func() { _ = socket.Close() }()
	defer closeWhenDone(ctx, socket)()
	h := handshake{conn: socket}
	question, answer := &wire.Hello{Version: version, From: 1, To: peer, Encrypted: true}, &wire.Hello{}
	if h.write(question) != nil || h.read(answer) != nil {
		return nil
	}
	return checkListenersEncryption(question, answer)
}
