package netio

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/tlsconn"
	"github.com/muster/muster/internal/wire"
)

const (
	version = 1
	magic   = "muster"
	// maxRecord bounds what is read from a peer that has proved nothing.
	maxRecord = 512
	nonceSize = 16
)

var (
	errNotMuster       = errors.New("the peer does not speak muster's protocol")
	errAbandoned       = errors.New("the dialer gave up, as when two dials cross")
	errSecret          = classified{ErrRejected, errors.New("the secret is wrong")}
	errAnotherEndpoint = classified{ErrRefused, errors.New("another endpoint listens there")}
)

// handshake proves to both ends that the other holds the secret. Each proof is
// an HMAC over both hellos, whose fresh nonces defeat a replay. The dialer
// proves first, so a scanner gets nothing to guess the secret against.
type handshake struct {
	conn       io.ReadWriter
	secret     string
	heartbeat  []byte
	transcript []byte

	// socket is set if the handshake may only succeed within TLS over it. Once that has
	// begun, conn is session, and the transcript starts with the session's binding.
	socket  net.Conn
	session *tlsconn.Conn
}

func (e *Endpoint) hello(to uint64) *wire.Hello {
	nonce := make([]byte, nonceSize)
	rand.Read(nonce)
	hello := &wire.Hello{
		Version: version, Level: uint32(wire.OwnLevel), Nonce: nonce, From: e.number, To: to,
		FailureTimeoutNs: int64(e.cfg.FailureTimeout),
		Root:             e.isRoot, Everywhere: e.everywhere, Encrypted: e.cfg.ID.Encrypted(),
	}
	if e.isRoot {
		hello.RootAddrHash, hello.Job = hashAddr(e.cfg.ID.Addr()), e.origin().Job
	}
	return hello
}

func hashAddr(addr string) uint64 {
	sum := sha256.Sum256([]byte(strings.ToLower(addr)))
	return binary.BigEndian.Uint64(sum[:])
}

// asDialer returns the listener's hello. It shows that to commit before the step
// that lets the listener accept.
func (h *handshake) asDialer(mine *wire.Hello, commit func(theirs *wire.Hello) error) (*wire.Hello, error) {
	if h.socket != nil {
		if err := h.within(tlsconn.Client(h.socket)); err != nil {
			return nil, classified{errNoTLS, err}
		}
	}
	theirs := &wire.Hello{}
	if err := h.write(mine); err != nil {
		return nil, err
	}
	if err := h.read(theirs); err != nil {
		return nil, err
	}
	if err := checkListenersEncryption(mine, theirs); err != nil {
		return nil, err
	}
	if err := checkVersion(theirs); err != nil {
		return nil, classified{ErrRejected, err}
	}
	if !meantFor(mine, theirs) {
		return nil, errAnotherEndpoint
	}
	if err := commit(theirs); err != nil {
		return nil, err
	}
	hellos := h.transcript
	if err := h.write(&wire.Proof{Mac: h.mac("dialer", hellos, 0)}); err != nil {
		return nil, err
	}
	proof, err := h.awaitVerdict(limits.HeartbeatInterval(time.Duration(mine.GetFailureTimeoutNs())))
	if err != nil {
		return nil, err
	}
	switch verdict := proof.GetVerdict(); {
	case verdict == wire.Proof_WRONG_SECRET:
		return nil, h.wrongProof()
	case verdict != wire.Proof_ACCEPTED && verdict != wire.Proof_CROSSING:
		return nil, classified{ErrRejected, fmt.Errorf("the peer gave verdict %d, which this release of muster does not know", verdict)}
	case !hmac.Equal(proof.GetMac(), h.mac("listener", hellos, verdict)):
		return nil, h.wrongProof()
	case verdict == wire.Proof_CROSSING:
		return nil, ErrConnected
	}
	return theirs, nil
}

// awaitVerdict sends a heartbeat if the verdict is late. Only a write
// would show that the listener has lost the connection, and until then this
// endpoint turns the listener's own dials away.
func (h *handshake) awaitVerdict(beat time.Duration) (*wire.Proof, error) {
	proof := &wire.Proof{}
	if len(h.heartbeat) == 0 {
		return proof, h.read(proof)
	}
	written := make(chan struct{})
	timer := time.AfterFunc(beat, func() {
		defer close(written)
		_, _ = h.conn.Write(h.heartbeat) // the read meets any failure
	})
	err := h.read(proof)
	if !timer.Stop() {
		<-written
	}
	return proof, err
}

// asListener returns the dialer's hello once it is proved, and a function that
// sends the verdict. It calls gotHello when the hello has been read.
func (h *handshake) asListener(mine *wire.Hello, gotHello func()) (*wire.Hello, func(wire.Proof_Verdict) error, error) {
	theirs, proof := &wire.Hello{}, &wire.Proof{}
	if err := h.readHello(theirs, gotHello); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil, nil, errAbandoned
	} else if err != nil {
		return nil, nil, err
	}
	gotHello()
	if theirs.GetEncrypted() != mine.GetEncrypted() || h.socket != nil && h.session == nil {
		return nil, nil, h.refuseEncryption(mine, theirs)
	}
	// Even a dialer that will be refused learns whom it has reached.
	if err := h.write(mine); err != nil {
		return nil, nil, errAbandoned
	}
	if err := checkVersion(theirs); err != nil {
		return nil, nil, err
	}
	if !meantFor(theirs, mine) || theirs.GetFrom() == 0 || theirs.GetFrom() == mine.GetFrom() {
		return nil, nil, errors.New("the dialer wants another endpoint")
	}
	hellos := h.transcript
	if err := h.read(proof); err != nil {
		return nil, nil, errors.Join(errAbandoned, err)
	}
	if !hmac.Equal(proof.GetMac(), h.mac("dialer", hellos, 0)) {
		return nil, nil, errors.Join(h.wrongProof(), h.write(&wire.Proof{Verdict: wire.Proof_WRONG_SECRET}))
	}
	return theirs, func(verdict wire.Proof_Verdict) error {
		return h.write(&wire.Proof{Mac: h.mac("listener", hellos, verdict), Verdict: verdict})
	}, nil
}

func checkVersion(theirs *wire.Hello) error {
	if theirs.GetVersion() != version {
		return fmt.Errorf("the peer speaks protocol version %d, and this program version %d", theirs.GetVersion(), version)
	}
	return nil
}

func meantFor(dialer, listener *wire.Hello) bool {
	if listener.GetRoot() {
		return dialer.GetTo() == 0
	}
	return dialer.GetTo() == listener.GetFrom()
}

func (h *handshake) mac(role string, hellos []byte, verdict wire.Proof_Verdict) []byte {
	mac := hmac.New(sha256.New, []byte(h.secret))
	mac.Write(append([]byte(role), byte(verdict)))
	mac.Write(hellos)
	return mac.Sum(nil)
}

func (h *handshake) write(message proto.Message) error {
	record := binary.BigEndian.AppendUint16([]byte(magic), uint16(proto.Size(message)))
	record, err := proto.MarshalOptions{}.MarshalAppend(record, message)
	if err != nil {
		return err
	}
	h.transcript = append(h.transcript, record...)
	_, err = h.conn.Write(record)
	return err
}

// read takes no byte beyond the record: the caller's bytes may be right behind it.
func (h *handshake) read(message proto.Message) error {
	prefix := make([]byte, len(magic)+2)
	if _, err := io.ReadFull(h.conn, prefix); err != nil {
		return fmt.Errorf("during the handshake: %w", err)
	}
	if tlsconn.Begins(prefix) {
		return tlsStart(prefix)
	}
	size := binary.BigEndian.Uint16(prefix[len(magic):])
	if string(prefix[:len(magic)]) != magic || size > maxRecord {
		return errNotMuster
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(h.conn, body); err != nil {
		return fmt.Errorf("during the handshake: %w", err)
	}
	if proto.Unmarshal(body, message) != nil {
		return errNotMuster
	}
	h.transcript = append(append(h.transcript, prefix...), body...)
	return nil
}
