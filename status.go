package muster

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// inquiryTimeout bounds Status and Stacks, even if the root's heart still beats.
const inquiryTimeout = 30 * time.Second

// Status asks a job's root what each rank is doing, and what holds the job up. It
// works while the group is forming and while ranks are frozen. It dials once, and
// returns [ErrNoRoot] if the root is not there.
func Status(ctx context.Context, id ID) (*Report, error) { return Inspector{ID: id}.Status(ctx) }

// Stacks returns the stacks of all goroutines in a rank's process, as its proxy
// has collected them.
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
	encoded, failure := in.inquire(ctx, &wire.Inquiry{})
	if failure != nil {
		return nil, fault.In("status", 0, failure)
	}
	status := &wire.Status{}
	if err := proto.Unmarshal(encoded, status); err != nil {
		return nil, fault.In("status", 0, fault.New(err, nil, "cannot read the root's answer: %v", err))
	}
	now := time.Now()
	report := reportOf(status, now)
	report.Verdict, report.Blamed = diagnose.Verdict(report, now)
	return report, nil
}

// Stacks is the function [Stacks], with the inspector's settings.
func (in Inspector) Stacks(ctx context.Context, rank int) ([]byte, error) {
	if rank < 0 || rank >= limits.Size {
		return nil, fault.In("stacks", 0, fault.Invalid("rank %d is out of range", rank))
	}
	text, err := in.inquire(ctx, &wire.Inquiry{Stacks: true, Rank: uint32(rank)})
	if err != nil {
		return nil, fault.In("stacks", 0, err)
	}
	return text, nil
}

func (in Inspector) inquire(ctx context.Context, inquiry *wire.Inquiry) ([]byte, *Error) {
	id := in.ID
	if id.Addr() == "" {
		return nil, fault.Invalid("the ID is empty")
	}
	ctx, cancel := context.WithTimeout(ctx, inquiryTimeout)
	defer cancel()
	endpoint, err := mesh.NewEndpoint(mesh.Config{ID: id, Settings: in.Net})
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
		return nil, fault.Also(fault.New(ErrNoRoot, nil, "no answer from the root at %s: %v", id.Addr(), context.Cause(ctx)), contextError(ctx))
	}
	switch e := event.(type) {
	case *mesh.Frame:
		if text := e.Header.GetFindings().GetError(); text != "" {
			return nil, fault.Invalid("%s", fault.Text(text))
		}
		return e.Payload, nil
	case *mesh.Down:
		if e.Reason == mesh.Rejected {
			return nil, fault.New(ErrRejected, nil, "rejected by the root at %s: %v", id.Addr(), e.Err)
		}
		err = e.Err
	default:
		err = fmt.Errorf("unexpected %T", e)
	}
	return nil, fault.New(ErrNoRoot, nil, "no root at %s: %v", id.Addr(), err)
}

func reportOf(status *wire.Status, now time.Time) *Report {
	size := len(status.GetSeats())
	report := &Report{
		Size: size, Epoch: status.GetEpoch(), Ranks: make([]messages.RankStatus, size),
		State: messages.JobState(fault.Text(status.GetState())), Cause: fault.Text(status.GetCause()),
		MinSize: int(status.GetMinSize()), WaitsFor: fault.Text(status.GetWaitsFor()), Resize: fault.Text(status.GetResize()),
	}
	for _, spare := range status.GetSpares() {
		report.Spares = append(report.Spares, messages.Spare{Host: fault.Text(spare.GetHost()), PID: int(spare.GetPid())})
	}
	for rank, seat := range status.GetSeats() {
		r := &report.Ranks[rank]
		*r = messages.RankStatus{
			Rank: rank, Host: fault.Text(seat.GetHost()), PID: int(seat.GetPid()),
			State: messages.RankState(fault.Text(seat.GetState())), Note: fault.Text(seat.GetNote()),
			Collectives: seat.GetActivity().GetCollectives(), Leaving: seat.GetLeaving(),
		}
		for _, w := range seat.GetActivity().GetWaits() {
			r.Waits = append(r.Waits, messages.Wait{
				Op: fault.Text(w.GetOp()), Group: fault.Text(w.GetGroup()), Seq: w.GetNumber(), Tag: int(w.GetTag()),
				For: ranges.FromWire(w.GetRanks(), size).Ranks(), Since: now.Add(-time.Duration(w.GetAgeNs())),
			})
		}
	}
	return report
}
