// Package inspect asks a job's root about the job, from outside.
package inspect

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// timeout bounds every inquiry, even if the root's heart still beats.
const timeout = 30 * time.Second

// Job says how to reach a root. It holds no connection between calls.
type Job struct {
	ID  messages.ID
	Net netio.Settings
}

// Details are what a status has only on request, since they are large.
type Details struct {
	// Totals are for Snapshot.Stats, and Calls for Snapshot.Trace.
	Totals, Calls bool
	// Within is the longest that the root waits for ranks. Those that take longer show as
	// silent. If zero, it waits up to a second after the last answer, and for no more than
	// three quarters of the time that the context leaves.
	Within time.Duration
}

// Status asks what each rank is doing.
func (j Job) Status(ctx context.Context, details Details) (*Snapshot, error) {
	if deadline, ok := ctx.Deadline(); ok && details.Within == 0 {
		details.Within = time.Until(deadline) / 4 * 3 // or a silent rank would look like a silent root
	}
	inquiry := &wire.Inquiry{Totals: details.Totals, WithinNs: int64(details.Within)}
	if details.Calls {
		inquiry.Calls = limits.TracedCalls
	}
	encoded, failure := j.inquire(ctx, inquiry)
	if failure != nil {
		return nil, fault.In("status", 0, failure)
	}
	status := &wire.Status{}
	if err := proto.Unmarshal(encoded, status); err != nil {
		return nil, fault.In("status", 0, fault.New(err, nil, "cannot read the root's answer: %v", err))
	}
	return snapshotOf(status, time.Now()), nil
}

// Stacks returns those of all goroutines in a rank's process.
func (j Job) Stacks(ctx context.Context, rank int) ([]byte, error) {
	if rank < 0 || rank >= limits.Size {
		return nil, fault.In("stacks", 0, fault.Invalid("rank %d is out of range", rank))
	}
	text, err := j.inquire(ctx, &wire.Inquiry{Stacks: true, Rank: uint32(rank)})
	if err != nil {
		return nil, fault.In("stacks", 0, err)
	}
	return text, nil
}

func (j Job) inquire(ctx context.Context, inquiry *wire.Inquiry) ([]byte, *messages.Error) {
	id := j.ID
	if id.Addr() == "" {
		return nil, fault.Invalid("the ID is empty")
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	endpoint, err := mesh.NewEndpoint(mesh.Config{ID: id, Settings: j.Net})
	if err != nil {
		return nil, fault.New(err, nil, "%v", err)
	}
	defer func() { _ = endpoint.Close() }()

	outcome := make(chan mesh.Event, 1)
	port := endpoint.Attach(func(event mesh.Event) {
		if _, isUp := event.(*mesh.Up); !isUp {
			select {
			case outcome <- event:
			default:
			}
		}
	})
	link, _ := endpoint.RootLink()
	link.Send(mesh.Urgent, &wire.Frame{To: mesh.RootPort, From: port.Number(), Body: &wire.Frame_Inquiry{Inquiry: inquiry}}, nil)

	var event mesh.Event
	select {
	case event = <-outcome:
	case <-ctx.Done():
		return nil, fault.Also(fault.New(messages.ErrNoRoot, nil, "no answer from the root at %s: %v", id.Addr(), context.Cause(ctx)), fault.OfContext(ctx))
	}
	switch e := event.(type) {
	case *mesh.Frame:
		if text := e.Header.GetFindings().GetError(); text != "" {
			return nil, fault.Invalid("%s", fault.Text(text))
		}
		return e.Payload, nil
	case *mesh.Down:
		if e.Reason == mesh.Rejected {
			return nil, fault.New(messages.ErrRejected, nil, "rejected by the root at %s: %v", id.Addr(), e.Err)
		}
		err = e.Err
	default:
		err = fmt.Errorf("unexpected %T", e)
	}
	return nil, fault.New(messages.ErrNoRoot, nil, "no root at %s: %v", id.Addr(), err)
}
