package messages

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unique"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/origin"
)

const (
	scheme      = "muster://"
	tlsScheme   = "musters://"
	addrForms   = "want ipv4:port, hostname:port or [ipv6]:port (also [ipv6%interface]:port)"
	maxTokenLen = 4096

	numberBytes = "0123456789."
	nameBytes   = numberBytes + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
)

// ID names a job: the address of its root, the secret that its members prove to
// each other, and whether they encrypt. IDs are comparable. No formatting of an ID
// shows the secret; only Token and Secret do.
type ID struct {
	addr      string
	encrypted bool
	// A handle prints as a pointer even where fmt cannot call String, such as
	// in an unexported field of the caller's struct.
	secret       unique.Handle[string]
	originHolder //nolint:unused // hidden.In reaches it
}

type originHolder = hidden.Holder[origin.Origin] //nolint:unused // see ID

// NewID returns the ID of the root at addr, a host:port. The secret may be empty.
func NewID(addr, secret string) (ID, error) {
	if err := checkAddr(addr); err != nil {
		return ID{}, fmt.Errorf("muster: bad root address: %w; %s", err, addrForms)
	}
	id := ID{addr: addr}
	if secret != "" {
		id.secret = unique.Make(secret)
	}
	if len(id.Token()) > maxTokenLen {
		return ID{}, fmt.Errorf("muster: the secret is too long: its token would be over %d bytes", maxTokenLen)
	}
	return id, nil
}

// ParseID reads a token, as [ID.Token] writes it, or a bare host:port. Its
// errors never quote the input, which may hold a secret. A byte-order mark and
// white space around the token are dropped.
func ParseID(s string) (ID, error) {
	text := strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))
	if rest, encrypted := strings.CutPrefix(text, tlsScheme); encrypted {
		id, err := ParseID(scheme + rest)
		if err != nil {
			return ID{}, err
		}
		return id.WithEncryption(), nil
	}
	if err := checkText(text); err != nil {
		return ID{}, fmt.Errorf("muster: bad ID: %w; %s", err, addrForms)
	}
	rest, isToken := strings.CutPrefix(text, scheme)
	escaped, addr, hasSecret := strings.Cut(rest, "@")
	if !hasSecret {
		return NewID(rest, "")
	}
	secret, err := url.QueryUnescape(escaped)
	if !isToken || err != nil {
		return ID{}, fmt.Errorf("muster: bad ID: a token reads %sSECRET@ADDRESS, or begins %s; as the address, %s", scheme, tlsScheme, addrForms)
	}
	return NewID(addr, secret)
}

// checkText names what can go wrong on a token's way through a file.
func checkText(text string) error {
	switch {
	case text == "":
		return errors.New("the token is empty")
	case strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") || strings.Contains(text, "\x00:\x00"):
		return errors.New("the token is in UTF-16: save it as UTF-8")
	case len(text) > maxTokenLen:
		return fmt.Errorf("longer than %d bytes", maxTokenLen)
	case strings.ContainsAny(text, "\r\n"):
		return errors.New("the token has more than one line")
	}
	return nil
}

func checkAddr(addr string) error {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		var reason *net.AddrError
		if errors.As(err, &reason) {
			return errors.New(reason.Err)
		}
		return errors.New("not a host and a port")
	}
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("the port is not a number from 1 to 65535")
	}
	bracketed := strings.HasPrefix(addr, "[")
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is6() == bracketed && only(ip.Zone(), nameBytes) {
		return nil
	}
	if bracketed || !isHostname(host) {
		return errors.New("the host is neither a name nor an IP address")
	}
	return nil
}

func isHostname(host string) bool {
	for label := range strings.SplitSeq(strings.TrimSuffix(host, "."), ".") {
		if label == "" || len(label) > 63 {
			return false
		}
	}
	return len(host) <= 253 && only(host, nameBytes) && !only(host, numberBytes)
}

func only(s, allowed string) bool { return strings.Trim(s, allowed) == "" }

// Addr returns the root's host:port.
func (id ID) Addr() string { return id.addr }

// Secret returns the job's secret, or "" if it has none.
func (id ID) Secret() string {
	if id.secret == (unique.Handle[string]{}) {
		return ""
	}
	return id.secret.Value()
}

// WithEncryption returns the ID of a job that uses TLS 1.3 for all that leaves a
// machine. It takes no certificates, but whatever uses the ID fails if that has no
// secret. The root and all ranks must agree, or else they refuse each other.
//
// Where the zero ID lets a root make its own, so does the result, and that ID is
// then encrypted.
func (id ID) WithEncryption() ID {
	id.encrypted = true
	return id
}

// Encrypted reports whether the job uses TLS. See [ID.WithEncryption].
func (id ID) Encrypted() bool { return id.encrypted }

func (id ID) scheme() string {
	if id.encrypted {
		return tlsScheme
	}
	return scheme
}

// Token returns the whole ID as muster://SECRET@host:port, or with musters:// if it
// is encrypted. Whoever reads it can join the job, so pass it in the environment or
// a file, never as an argument.
func (id ID) Token() string {
	if id.Secret() == "" {
		return id.scheme() + id.addr
	}
	return id.scheme() + url.QueryEscape(id.Secret()) + "@" + id.addr
}

// String returns the token with the secret masked.
func (id ID) String() string {
	if id.Secret() == "" {
		return id.scheme() + id.addr
	}
	return id.scheme() + "***@" + id.addr
}

// GoString masks the secret from %#v.
func (id ID) GoString() string { return id.String() }
