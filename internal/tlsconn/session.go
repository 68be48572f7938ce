// Package tlsconn is a TLS 1.3 connection between two parties that have no
// certificates. It authenticates nobody: each side must go on to prove a shared
// secret over [Conn.Binding].
//
// It differs from a tls.Conn in never waiting for the socket inside crypto/tls. So
// records leave in large writes, a full socket holds up neither Read nor Close, and
// a caller may drive a non-blocking socket itself.
package tlsconn

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"net"
	"sync"
)

const (
	// MaxUnproved bounds what is read from a peer before [Conn.Trust]. A handshake
	// takes about 2 KiB.
	MaxUnproved = 16 << 10

	// RFC 5705 leaves labels with this prefix to private use.
	bindingLabel = "EXPERIMENTAL muster proof"
	bindingSize  = 32
)

// Neither side resumes sessions, so each has fresh keys. Records have their full size
// from the start.
var clientConfig = &tls.Config{
	MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	InsecureSkipVerify: true, // the proof of the secret stands in for a certificate
}

// serverConfig has a certificate only because crypto/tls cannot do without.
var serverConfig = sync.OnceValues(func() (*tls.Config, error) {
	certificate, err := SelfSigned()
	config := clientConfig.Clone()
	config.Certificates = []tls.Certificate{certificate}
	return config, err
})

// SelfSigned returns a new certificate that names nobody.
func SelfSigned() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}, err
}

// Begins reports whether the first bytes from a dialer are those of a TLS handshake.
func Begins(first []byte) bool {
	const handshakeRecord, majorVersion = 22, 3
	return len(first) >= 2 && first[0] == handshakeRecord && first[1] == majorVersion
}

// Client runs the dialer's side of the handshake. Closing the socket ends it.
func Client(socket net.Conn) (*Conn, error) {
	return handshake(socket, nil, tls.Client, clientConfig)
}

// Server is Client for the listener, which has read the first bytes already.
func Server(socket net.Conn, first []byte) (*Conn, error) {
	config, err := serverConfig()
	if err != nil {
		return nil, fmt.Errorf("making a key for TLS: %w", err)
	}
	return handshake(socket, first, tls.Server, config)
}

func handshake(socket net.Conn, first []byte, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) (*Conn, error) {
	c := &Conn{Conn: socket, records: records{Conn: socket, first: first, allowance: MaxUnproved - len(first)}}
	c.tls = side(&c.records, config)
	if err := c.tls.Handshake(); err != nil {
		return nil, fmt.Errorf("during the TLS handshake: %w", err)
	}
	c.records.collecting = true
	return c, nil
}

// Binding returns bytes that only the two ends of this session can compute. Where a
// relay ends TLS on both sides, there are two sessions, whose bindings differ.
func (c *Conn) Binding() ([]byte, error) {
	state := c.tls.ConnectionState()
	return state.ExportKeyingMaterial(bindingLabel, nil, bindingSize)
}

// Trust lifts MaxUnproved. No read may be under way.
func (c *Conn) Trust() { c.records.trusted = true }
