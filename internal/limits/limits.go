// Package limits holds the limits and defaults that several packages share.
package limits

import "time"

const (
	// Segment is the piece in which large collectives move, and so what a slot of
	// shared memory must hold. It is part of the wire protocol.
	Segment = 1 << 20
	// Size is the most ranks in a job. It bounds what a check-in can make the
	// root allocate.
	Size = 1 << 20
	// Name is the longest host or method name, in bytes.
	Name = 255
	// Message is the default for the longest message, result or call.
	Message = 1 << 30
	// Unmatched is the default for what a rank holds that it has not asked for.
	Unmatched = 64 << 20
	// TracedCalls is the most calls in a trace, of which every rank has an equal share
	// and at least one.
	TracedCalls = 1 << 17

	// FailureTimeout is the default silence after which a peer is lost. It
	// outlasts a stalled disk or an oversubscribed host.
	FailureTimeout = 10 * time.Second
	// MinFailureTimeout leaves room for several heartbeats.
	MinFailureTimeout = 50 * time.Millisecond
	// VacancyTimeout is the default wait for vacant seats. It outlasts the start of a
	// replacement on a machine that has the program already.
	VacancyTimeout = 5 * time.Second
	// JoinTimeout is the default wait for a group to form. It outlasts a slow
	// image pull.
	JoinTimeout = 10 * time.Minute
)
