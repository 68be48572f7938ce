package cluster

// Cells is how many numbers the soak's job has. Its ranks divide them.
const Cells = 24 << 10

// Advance takes one step for some of the cells, which begin at index first. Each is
// mixed with its left neighbour and the sum of all, so one wrong value spoils the
// result for good, and the number of ranks makes no difference.
func Advance(cells []uint64, first int, left, sum uint64) {
	for i, cell := range cells {
		x := (cell ^ left>>7 ^ sum<<3 + uint64(first+i) + 1) * 0x9e3779b97f4a7c15
		cells[i], left = x^x>>29, cell
	}
}

// Sum adds cells up.
func Sum(cells []uint64) (sum uint64) {
	for _, cell := range cells {
		sum += cell
	}
	return sum
}

// Holder is a process that holds a seat.
type Holder struct {
	Host string
	PID  int
}

// SoakReport is one line of JSON from the soaker. It says Formed once in an epoch, after
// a Save, when it shares memory with any other ranks of its host.
type SoakReport struct {
	Kind  Kind
	From  Holder
	Epoch uint64
	// Holders are those whom a loss blames, and otherwise the members.
	Holders []Holder
	// Restored is the step that the epoch began with, and Saved the last whose Save has
	// returned. Sum is that of all cells.
	Restored, Saved, Steps, Sum uint64
	Resizing                    bool   `json:",omitempty"`
	Err                         string `json:",omitempty"`
}
