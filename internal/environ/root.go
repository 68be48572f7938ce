package environ

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// ErrNoJob reports that no variable names a root.
var ErrNoJob = errors.New("no job is named")

// ID finds the root of the job for a process that is not one of its ranks.
func (e Env) ID() (messages.ID, error) {
	for _, f := range families {
		if id, err := e.rootOf(f); err != nil || id != (messages.ID{}) {
			return id, err
		}
	}
	return messages.ID{}, fault.New(ErrNoJob, nil, "%v: set MUSTER_ID to its token, or MUSTER_ADDR and MUSTER_SECRET", ErrNoJob)
}

// Secret returns MUSTER_SECRET.
func (e Env) Secret() string { return e.get("MUSTER_SECRET").value }

// rootOf returns the root that the user set or else the launcher's own, and a
// zero ID if there is neither.
func (e Env) rootOf(f family) (messages.ID, error) {
	if token := e.get("MUSTER_ID"); token.isSet() {
		id, err := messages.ParseID(token.value)
		if err != nil || id.Secret() != "" {
			return id, blame(token.name, err)
		}
		return messages.NewID(id.Addr(), e.Secret())
	}
	addr, err := e.addrOf(f)
	if err != nil || addr == "" {
		return messages.ID{}, err
	}
	return messages.NewID(addr, e.Secret())
}

// addrOf returns where rank 0 is to host the root, or "".
func (e Env) addrOf(f family) (string, error) {
	if addr := e.get("MUSTER_ADDR", "NCCL_COMM_ID"); addr.isSet() {
		return checkedAddr(addr.name, addr.value)
	}
	if f.root == nil {
		return "", nil
	}
	return f.root(e)
}

// checkedAddr returns a host:port in lower case, but for its zone: interface
// names are case-sensitive.
func checkedAddr(name, addr string) (string, error) {
	if _, err := messages.NewID(addr, ""); err != nil {
		return "", blame(name, err)
	}
	zone := strings.Index(addr+"%", "%")
	return strings.ToLower(addr[:zone]) + addr[zone:], nil
}

// blame names the variable but not its value, which may be a misplaced token.
func blame(name string, err error) error {
	if err == nil {
		return nil
	}
	return fault.Invalid("%s: %s", name, strings.TrimPrefix(err.Error(), "muster: "))
}

// torchrunRoot takes the port after MASTER_PORT, which torchrun holds itself.
func torchrunRoot(e Env) (string, error) {
	host, port := e.get("MASTER_ADDR"), e.get("MASTER_PORT")
	if !host.isSet() || !port.isSet() {
		return "", nil
	}
	n, err := port.number(1, math.MaxUint16-1)
	if err != nil {
		return "", err
	}
	addr, err := checkedAddr(host.name, net.JoinHostPort(strings.Trim(host.value, "[]"), strconv.Itoa(n+1)))
	if err != nil {
		return "", fault.Invalid("%s: want a host name or an IP address, without a port", host.name)
	}
	return addr, nil
}
