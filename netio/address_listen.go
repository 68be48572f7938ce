package netio

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/muster/muster/messages"
)

// Listen makes the endpoint listen, unless it does already, and returns its
// address. The link to the root must have been up.
func (e *Endpoint) Listen() (Address, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return Address{}, errEndpointClosed
	}
	if e.address.Endpoint != 0 {
		return e.address, nil
	}
	s := e.cfg.Settings
	host, port, _ := splitOptionalPort(s.Listen)
	ip, _ := netip.ParseAddr(host)
	why := "it is the listen address"
	if !ip.IsValid() || ip.IsUnspecified() {
		var err error
		if ip, why, err = s.choose(e.route.local); err != nil {
			return Address{}, err
		}
	}
	// Reaching a public root by loopback says nothing of how others reach us.
	besideRoot := ip.IsLoopback() && e.route.everywhere && host != ip.String() && s.Advertise == ""
	if host == "" && !besideRoot {
		host = ip.String()
	}
	listener, err := s.listen(host, port)
	if err != nil {
		return Address{}, err
	}
	e.serveOn(listener)
	if s.unixSockets() {
		if local, err := s.transport().Listen("unix", unixName(e.number)); err == nil {
			e.serveOn(local) // without it, peers on this host use TCP
		}
	}
	if !e.route.local.Is6() || e.route.local.Zone() == "" {
		e.route.local = ip // its zone, if any, is the one for link-local peers
	}
	e.address = Address{e.number, s.advertise(ip.WithZone("").String(), listener), besideRoot}
	e.cfg.Logger.Info().Str("addr", e.address.HostPort).Str("why", why).Msg("listening")
	return e.address, nil
}

func (e *Endpoint) listenAsRoot(listen string) error {
	s, id := e.cfg.Settings, e.cfg.ID
	listen = cmp.Or(listen, s.Listen, id.Addr())
	host, port, err := splitOptionalPort(listen)
	if err != nil {
		return fmt.Errorf("the root's listen address: %w", err)
	}
	if port == 0 {
		_, port, _ = splitOptionalPort(id.Addr())
	}
	public, why := host, "it was given"
	ip, notIP := netip.ParseAddr(host)
	switch {
	case strings.EqualFold(host, "localhost") && s.Family == IPv6:
		host = "::1"
	case strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	case host != "" && notIP != nil:
		host = "" // its own name may not resolve yet, or resolve to 127.0.1.1
	case (host == "" || ip.IsUnspecified()) && id.Addr() == "" && s.Advertise == "":
		if ip, why, err = s.choose(netip.Addr{}); err != nil {
			return err
		}
		if public = ip.String(); !strings.Contains(listen, ":") && host == "" {
			host = public
		}
	}
	listener, err := s.listen(host, port)
	if err != nil {
		return err
	}
	if id.Addr() == "" {
		if e.cfg.ID, err = messages.NewID(s.advertise(public, listener), rand.Text()); err != nil {
			return errors.Join(err, listener.Close())
		}
	}
	bound := addrPortOf(listener.Addr()).Addr()
	e.everywhere = bound.IsUnspecified()
	e.cfg.Logger.Info().Stringer("id", e.cfg.ID).Stringer("addr", listener.Addr()).Str("why", why).Msg("the root is listening")
	if e.cfg.ID.Secret() == "" && !bound.IsLoopback() {
		e.cfg.Logger.Warn().Stringer("addr", listener.Addr()).Msg("the job has no secret, so anyone who reaches the root may join: set MUSTER_SECRET")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.serveOn(listener)
	return nil
}

// listen uses the given port, or else any free one in the range.
func (s Settings) listen(host string, port int) (net.Listener, error) {
	try := func(port int) (net.Listener, error) {
		addr := net.JoinHostPort(host, strconv.Itoa(port))
		return s.transport().Listen(s.network(addr), addr)
	}
	if port != 0 || s.Ports == (PortRange{}) {
		return try(port)
	}
	// Ranks that start together would collide if all began at the first.
	count := s.Ports.Last - s.Ports.First + 1
	start := mathrand.N(count)
	for i := range count {
		if listener, err := try(s.Ports.First + (start+i)%count); !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
	return nil, fmt.Errorf("all of the ports %d-%d are in use: the range needs one for each endpoint on this host", s.Ports.First, s.Ports.Last)
}

func (s Settings) advertise(host string, listener net.Listener) string {
	public, port, _ := splitOptionalPort(s.Advertise)
	port = cmp.Or(port, int(addrPortOf(listener.Addr()).Port()))
	return net.JoinHostPort(cmp.Or(public, host), strconv.Itoa(port))
}
