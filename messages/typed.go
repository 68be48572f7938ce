package messages

// Reduce combines every rank's Values, element by element, into those of rank To.
// The other ranks' stay as they are.
type Reduce struct {
	ID     RequestID
	Group  GroupID
	To     int
	Values Numbers
	Op     ReduceOp
}

// ReduceScatter combines every rank's Values, which have an equal share for each
// rank. It overwrites only the sender's own share, which is also Reply.Data.
type ReduceScatter struct {
	ID     RequestID
	Group  GroupID
	Values Numbers
	Op     ReduceOp
}

// AllGatherValues fills Reply.Parts with every rank's Values, in rank order.
type AllGatherValues struct {
	ID     RequestID
	Group  GroupID
	Values Numbers
}

// Gather fills Reply.Parts of rank To with every rank's Values, in rank order.
type Gather struct {
	ID     RequestID
	Group  GroupID
	To     int
	Values Numbers
}

// Scatter fills the Reply.Data of rank i with part i of rank From's Parts. Of
// the other ranks' Parts, only the type counts.
type Scatter struct {
	ID    RequestID
	Group GroupID
	From  int
	Parts Parts
}

// AllToAll sends part i of Parts to rank i, and fills Reply.Parts with what each
// rank has sent to this one.
type AllToAll struct {
	ID    RequestID
	Group GroupID
	Parts Parts
}
