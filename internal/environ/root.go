package environ

import (
	"errors"
	"math"
	"net"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/origin"
	"github.com/muster/muster/messages"
)

// ErrNoJob reports that no variable names a root.
var ErrNoJob = errors.New("no job is named")

// ID finds the root of the job for a process that is not one of its ranks.
func (e Env) ID() (messages.ID, error) {
	for _, l := range launchers {
		if id, err := e.rootOf(l); err != nil || id != (messages.ID{}) {
			hidden.In(&id).Job = "" // a step may ask after another
			return id, err
		}
	}
	return messages.ID{}, fault.New(ErrNoJob, nil, "%v: set MUSTER_ID to its token, or MUSTER_ADDR and MUSTER_SECRET", ErrNoJob)
}

// StartID returns MUSTER_START_ID.
func (e Env) StartID() string { return e.get("MUSTER_START_ID").value }

// Secret returns MUSTER_SECRET.
func (e Env) Secret() (string, error) {
	secret := e.get("MUSTER_SECRET").value
	// A shell drops the zero bytes of UTF-16, which leaves its mark and ASCII.
	if len(secret) > 2 && (secret[:2] == "\xff\xfe" || secret[:2] == "\xfe\xff") && utf8.ValidString(secret[2:]) {
		return "", fault.Invalid("MUSTER_SECRET comes from a file in UTF-16: save that as UTF-8")
	}
	return secret, nil
}

// rootOf returns the root that the user set or else the launcher's own, and a
// zero ID if there is neither.
func (e Env) rootOf(l *launcher) (id messages.ID, err error) {
	var addr string
	var from origin.Origin
	if token := e.get("MUSTER_ID"); token.isSet() {
		// The token says which job is meant, whoever has started this process.
		if id, err = messages.ParseID(token.value); err != nil {
			return id, blame(token.name, err)
		} else if id.Secret() != "" {
			return e.encrypted(id)
		}
		addr = id.Addr()
	} else {
		if addr, from.Implied, err = e.rootAddr(l); err != nil || addr == "" {
			return messages.ID{}, err
		}
		if from.Job = e.jobName(l); l == torchrun && from.Implied == l.rootFrom {
			from.FallbackPort = torchrunFallback(addr)
		}
	}
	if id, err = e.NewID(addr); err != nil {
		return messages.ID{}, err
	}
	*hidden.In(&id) = from
	return id, nil
}

// rootAddr returns where a rank is to host the root, or "", and the variables
// that imply that address if the user has not chosen it.
func (e Env) rootAddr(l *launcher) (addr, implied string, err error) {
	switch chosen := e.get("MUSTER_ADDR"); {
	case chosen.isSet():
		addr, err = checkedAddr(chosen.name, chosen.value)
		return addr, "", err
	case e.ncclAddr() != "":
		return e.ncclAddr(), "NCCL_COMM_ID", nil
	case l == nil || l.root == nil:
		return "", "", nil
	}
	addr, err = l.root(e)
	return addr, l.rootFrom, err
}

// ncclAddr returns NCCL_COMM_ID, or "" if that is unset or no address.
func (e Env) ncclAddr() string {
	addr, _ := checkedAddr("", e.get("NCCL_COMM_ID").value) // see checkNCCLAddr
	return addr
}

func (e Env) checkNCCLAddr() (err error) {
	if v := e.get("NCCL_COMM_ID"); v.isSet() {
		_, err = checkedAddr(v.name, v.value)
	}
	return err
}

// noRoot returns the error for several ranks that have nowhere to meet.
func (e Env) noRoot(l *launcher, size int) error {
	if err := e.checkNCCLAddr(); err != nil {
		return err
	}
	var also string
	if l == torchrun {
		also = ", or both MASTER_ADDR and MASTER_PORT"
	}
	return fault.Invalid("%s is %d, but there is no root, as MUSTER_ADDR and MUSTER_ID are empty: "+
		"set MUSTER_ADDR to a host:port on rank 0's host%s, or MUSTER_ID to the token of a running root", l.size, size, also)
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
	return fault.Invalid("%s: %s", name, plain(err))
}

func plain(err error) string { return strings.TrimPrefix(err.Error(), "muster: ") }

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

// torchrunFallback is for a host whose next port is a second torchrun's. Neighbouring
// ports get different ones, from 20000 to 28999, and so clear of torchrun's 29400 and up.
func torchrunFallback(addr string) int {
	_, text, _ := net.SplitHostPort(addr) // it has been checked
	port, _ := strconv.Atoi(text)
	return 20000 + (port+4500)%9000
}
