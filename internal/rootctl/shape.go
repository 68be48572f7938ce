package rootctl

// Shape tells a root the sizes of its job, which it would otherwise take from the first
// rank to check in. Pooled is set if the members take any seat.
type Shape struct {
	Size, MinSize int
	Pooled        bool
}
