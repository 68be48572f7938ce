package netio

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/origin"
	"github.com/muster/muster/internal/wire"
)

func (e *Endpoint) origin() origin.Origin { return *hidden.In(&e.cfg.ID) }

// checkJob refuses the root of another job that has the same address, and often the
// same secret. Where either side has no name, as in the first release, nothing is known.
func (e *Endpoint) checkJob(root *wire.Hello) error {
	mine, theirs := e.origin().Job, root.GetJob()
	if mine == "" || theirs == "" || mine == theirs {
		return nil
	}
	return classified{ErrRejected, fmt.Errorf("it belongs to another job, %q, and this process to %q", theirs, mine)}
}

// explainImplied adds the cure to the failure of a root's address that the user has
// not chosen. A refused dial needs none: the root may be yet to start.
func (e *Endpoint) explainImplied(err error) error {
	from := e.origin().Implied
	if err == nil || from == "" || errors.Is(err, ErrRefused) || errors.Is(err, ErrLocal) {
		return err
	}
	return fmt.Errorf("%w; the address comes from %s: to choose another, set MUSTER_ADDR to a host:port on rank 0's host", err, from)
}
