package mustertest

import (
	"fmt"
	"time"
)

// Kill ends the process that holds a seat, as SIGKILL would: its sockets close, and it says
// goodbye to nobody. A goroutine cannot be killed, so Main's context ends and its calls
// fail. What Main then returns does not count.
//
// Like the other faults, Kill waits for the seat to have a holder, and does nothing if the
// job ends first.
func (j *Job) Kill(seat int) {
	j.t.Helper()
	if p := j.holder("Kill", seat); p != nil {
		p.Kill()
	}
}

// Freeze silences the process that holds a seat until thaw is called, as SIGSTOP would, but
// its code runs on as far as the next call that needs a peer. After FailureTimeout, which is
// 500 ms unless Main changes it, the process is lost, and is killed and replaced.
func (j *Job) Freeze(seat int) (thaw func()) {
	j.t.Helper()
	if p := j.holder("Freeze", seat); p != nil {
		return p.sockets.Pause()
	}
	return func() {}
}

// Cut holds back all traffic between the hosts of two seats until heal is called. Both still
// reach the root and the other ranks. A replacement starts on its predecessor's host.
func (j *Job) Cut(a, b int) (heal func()) {
	j.t.Helper()
	if a == b {
		j.t.Errorf("mustertest: Cut(%d, %d): want two different seats", a, b)
		return func() {}
	}
	p, q := j.holder("Cut", a), j.holder("Cut", b)
	if p == nil || q == nil {
		return func() {}
	}
	there, back := j.net.Cut(p.addr(), q.addr()), j.net.Cut(q.addr(), p.addr())
	return func() {
		there()
		back()
	}
}

// holder waits for a live process in a seat, and notes the fault that is to strike it.
func (j *Job) holder(fault string, seat int) *process {
	j.t.Helper()
	if seat < 0 || seat >= j.cfg.Size {
		j.t.Errorf("mustertest: %s: seat %d is out of range for size %d", fault, seat, j.cfg.Size)
		return nil
	}
	for timeout := time.After(j.cfg.Timeout); ; {
		j.mu.Lock()
		p, changed := j.seats[seat], j.changed
		if p != nil && (p.alive() || p.finished) {
			j.logf("%s strikes seat %d, on %s", fault, seat, p.hostName())
			j.mu.Unlock()
			return p
		}
		j.mu.Unlock()
		select {
		case <-changed:
		case <-j.ended:
			return nil
		case <-timeout:
			j.hang(fmt.Sprintf("%s has waited %v for a process in seat %d", fault, j.cfg.Timeout, seat))
			return nil
		}
	}
}

// seat notes which seat a process holds, or AnyRank for none. It needs j.mu.
func (j *Job) seat(seat int, p *process) {
	if j.seats[p.seat] == p {
		delete(j.seats, p.seat)
	}
	p.seat, j.seats[seat] = seat, p
	close(j.changed)
	j.changed = make(chan struct{})
}
