package muster

import (
	"context"

	"github.com/muster/muster/internal/inspect"
)

// Status asks a job's root what each rank is doing, and what holds the job up. It
// works while the group is forming and while ranks are frozen. It dials once, and
// returns [ErrNoRoot] if the root is not there.
func Status(ctx context.Context, id ID) (*Report, error) { return Inspector{ID: id}.Status(ctx) }

// Stacks returns the stacks of all goroutines in a rank's process, as its proxy
// has collected them. The rank is given by its seat.
func Stacks(ctx context.Context, id ID, rank int) ([]byte, error) {
	return Inspector{ID: id}.Stacks(ctx, rank)
}

// Inspector looks at a job from outside, where [Status] and [Stacks] need more
// than its ID. It holds no connection between calls.
type Inspector struct {
	// ID names the job.
	ID ID
	// Net says how to dial the root. A job's own settings will do: an inspector
	// never listens.
	Net NetSettings
}

// Status is the function [Status], with the inspector's settings.
func (in Inspector) Status(ctx context.Context) (*Report, error) {
	snapshot, err := inspect.Job(in).Status(ctx, inspect.Details{})
	if err != nil {
		return nil, err
	}
	return snapshot.Report, nil
}

// Stacks is the function [Stacks], with the inspector's settings.
func (in Inspector) Stacks(ctx context.Context, rank int) ([]byte, error) {
	return inspect.Job(in).Stacks(ctx, rank)
}
