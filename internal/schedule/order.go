package schedule

// Order is how a schedule of up to 65,536 ranks folds one element. Whoever computes a reduction in another way
// follows it, and so gets the same bits.
type Order []Term

// Term is a rank's value, into which the Inner terms that follow are folded in turn, each
// with its own inner ones first. A flat list costs few cache misses.
type Term struct{ Rank, Inner uint16 }

// orderAt follows the first byte of the buffer back from the rank that ends up with it.
func orderAt(rank int, stepsOf func(rank int) []Step) Order {
	order := Order{{Rank: uint16(rank)}}
	for _, step := range stepsOf(rank) {
		for _, t := range step.Recv {
			if t.Combine && t.Lo == 0 {
				order[0].Inner++
				order = append(order, orderAt(t.Peer, stepsOf)...)
			}
		}
	}
	return order
}

// ReduceOrder returns the order of a small Reduce.
func ReduceOrder(l *Layout, root int) Order {
	return orderAt(root, func(rank int) []Step { return Reduce(l, rank, root, 1) })
}

// AllReduceOrders has the orders of AllReduce on one host.
type AllReduceOrders struct {
	Layout       *Layout
	small, large Order
}

// At returns the order for the element at an offset into count of them. Each rank in it
// stands for the one that is turn further round the ring. Both hold for the bytes up to end.
func (o *AllReduceOrders) At(offset, count, elementSize int) (order Order, turn, end int) {
	size := o.Layout.Size()
	if count*elementSize < large {
		return o.once(&o.small, 1), 0, count * elementSize
	}
	for turn = int(int64(offset/elementSize) * int64(size) / int64(count)); blockOf(turn+1, size, count)*elementSize <= offset; {
		turn++
	}
	return o.once(&o.large, large), turn, blockOf(turn+1, size, count) * elementSize
}

func (o *AllReduceOrders) once(order *Order, count int) Order {
	if *order == nil {
		*order = orderAt(0, func(rank int) []Step { return AllReduce(o.Layout, rank, count, 1) })
	}
	return *order
}
