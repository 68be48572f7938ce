package starts

import (
	"context"
	"path"
	"sync"

	"github.com/muster/muster/messages"
)

// The members of a pool all claim AnyRank, so Assign cannot tell them apart. One that
// runs in its supervisor's process inherits its start from its context or its parent.

type contextKey struct{ job messages.ID }

// WithStart names the start of the job's ranks that join with the returned context.
func WithStart(ctx context.Context, job messages.ID, id string) context.Context {
	return context.WithValue(ctx, contextKey{job}, id)
}

// OfContext returns the name that was given to WithStart, or "".
func OfContext(ctx context.Context, job messages.ID) string {
	id, _ := ctx.Value(contextKey{job}).(string)
	return id
}

type ancestor struct {
	job messages.ID
	pid string
}

var byAncestor sync.Map

// AssignBeneath names the start of the job's rank actors that descend from the actor with
// that PID, until undo is called.
func AssignBeneath(job messages.ID, pid, id string) (undo func()) {
	byAncestor.Store(ancestor{job, pid}, id)
	return func() { byAncestor.Delete(ancestor{job, pid}) }
}

// OfActor returns the name that AssignBeneath has given an actor, or "". Protoactor makes
// a child's PID of its parent's, a slash, and a name.
func OfActor(job messages.ID, pid string) string {
	for ; pid != "." && pid != "/"; pid = path.Dir(pid) {
		if id, found := byAncestor.Load(ancestor{job, pid}); found {
			return id.(string)
		}
	}
	return ""
}
