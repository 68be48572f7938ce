package rank

import "github.com/muster/muster/internal/wire"

func (r *rank) onInquiry(inquiry *wire.Inquiry) {
	if !inquiry.GetStacks() {
		r.report(&wire.Findings{Id: inquiry.GetId()}, nil)
		return
	}
	if r.stacks == nil {
		r.stacks = map[uint64]uint64{}
	}
	r.stacks[r.proxies.Stacks()] = inquiry.GetId()
}

// report tells the root what the rank is doing.
func (r *rank) report(findings *wire.Findings, payload []byte) {
	findings.Activity = &wire.Activity{}
	if e := r.epoch; e != nil {
		r.requests.Sweep()
		findings.Activity.Waits = r.requests.Waits()
		if world := e.groups.World(); world != nil {
			findings.Activity.Collectives, findings.Activity.Poisoned = e.collectives.Entered(world.Whole), world.Err() != nil
		}
	}
	r.joiner.Root.Send(&wire.Frame{Body: &wire.Frame_Findings{Findings: findings}}, payload)
}
