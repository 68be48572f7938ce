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

// Listen makes the endpoint listen, unless it does already, and returns its address.
// Call [Endpoint.DialRoot] first: by default an endpoint listens on the local
// address that reaches the root, and without one it takes the best interface.
func (e *Endpoint) Listen() (Address, error) {
	address, why, err := e.listenOnce()
	if why != "" {
		e.log.Post(e.log.Info().Str("addr", address.HostPort).Str("why", why), "listening")
	}
	return address, err
}

// listenOnce also says why it chose the address, if it has just done so.
func (e *Endpoint) listenOnce() (address Address, why string, err error) {
	e.listenMu.Lock()
	defer e.listenMu.Unlock()
	if e.ctx.Err() != nil {
		return Address{}, "", errClosed
	}
	if e.listeners != nil {
		return e.address, "", nil
	}
	e.routeMu.Lock()
	s, route := e.cfg.Settings, e.route
	e.routeMu.Unlock()
	plan, err := s.planListening(route)
	if err != nil {
		return Address{}, "", err
	}
	listener, err := s.listen(plan.host, plan.port)
	if err != nil {
		return Address{}, "", err
	}
	zone := addrPortOf(listener.Addr()).Addr().Zone()
	e.routeMu.Lock()
	e.listenZone = zone
	e.routeMu.Unlock()
	e.serveOn("tcp", listener)
	if s.unixSockets() {
		if local, err := s.transport().Listen("unix", unixName(e.number)); err == nil {
			e.serveOn("unix", local) // without it, peers on this host use TCP
		}
	}
	e.address = Address{e.number, s.advertise(plan.ip.WithZone("").String(), listener), plan.besideRoot}
	return e.address, plan.why, nil
}

// listenPlan is where an endpoint other than the root is to listen.
type listenPlan struct {
	host       string // "" is all addresses
	port       int
	ip         netip.Addr // for peers to dial
	why        string
	besideRoot bool
}

func (s Settings) planListening(route rootRoute) (plan listenPlan, err error) {
	plan.host, plan.port, _ = splitOptionalPort(s.Listen)
	if plan.ip, _ = netip.ParseAddr(plan.host); plan.ip.IsValid() && !plan.ip.IsUnspecified() {
		plan.why = "it is the listen address"
		return plan, nil
	}
	if plan.ip, plan.why, err = s.choose(route.local); err != nil {
		return plan, err
	}
	// How a host reaches itself says nothing of how others reach it: its name may
	// resolve to 127.0.1.1, or to an address on a network that they are not on.
	narrowed := s.Interfaces != "" || plan.ip != route.local
	ownRoute := route.everywhere && route.onRootHost() && (plan.ip.IsLoopback() || !narrowed)
	switch {
	case ownRoute:
		plan.besideRoot, plan.why = s.Advertise == "", "the root listens on all addresses of this host"
	case plan.host == "":
		plan.host = plan.ip.String()
	}
	return plan, nil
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
	case strings.EqualFold(host, "localhost"):
		host = s.loopback()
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
	if fallback := e.origin().FallbackPort; fallback != 0 && errors.Is(err, syscall.EADDRINUSE) {
		if other, otherErr := s.listen(host, fallback); otherErr == nil {
			listener, err, why = other, nil, "another program has the port of its address"
		}
	}
	if err != nil {
		return err
	}
	if id.Addr() == "" {
		if e.cfg.ID, err = messages.NewID(s.advertise(public, listener), rand.Text()); err != nil {
			return errors.Join(err, listener.Close())
		}
		if id.Encrypted() {
			e.cfg.ID = e.cfg.ID.WithEncryption()
		}
	}
	bound := addrPortOf(listener.Addr()).Addr()
	e.everywhere = bound.IsUnspecified()
	e.log.Post(e.log.Info().Stringer("id", e.cfg.ID).Stringer("addr", listener.Addr()).Str("why", why), "the root is listening")
	if e.cfg.ID.Secret() == "" && !bound.IsLoopback() {
		e.log.Post(e.log.Warn().Stringer("addr", listener.Addr()), "the job has no secret, so anyone who reaches the root may join: set MUSTER_SECRET")
	}
	e.listenMu.Lock()
	defer e.listenMu.Unlock()
	e.address = Address{HostPort: e.cfg.ID.Addr()}
	e.serveOn("tcp", listener)
	return nil
}

// listen uses the given port, or else any free one in the range.
func (s Settings) listen(host string, port int) (net.Listener, error) {
	try := func(port int) (net.Listener, error) {
		addr := net.JoinHostPort(host, strconv.Itoa(port))
		listener, err := s.transport().Listen(s.network(addr), addr)
		return listener, explainListen(err)
	}
	if port != 0 || s.Ports == (PortRange{}) {
		listener, err := try(port)
		if port == 0 && errors.Is(err, syscall.EADDRINUSE) {
			err = fmt.Errorf("the host is out of ephemeral ports, and needs one for each listener and each TCP connection: %w", err)
		}
		return listener, err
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
