package main

import (
	"math/rand/v2"
	"slices"
)

// side is the width and the height of the board.
const side = 128

// strip is some whole rows of the board. A live cell is 1, a dead one 0.
type strip []byte

func firstBoard() strip {
	random := rand.New(rand.NewPCG(1, 0))
	board := make(strip, side*side)
	for i := range board {
		board[i] = byte(random.IntN(2))
	}
	return board
}

// shareOf returns the range of cells, in whole rows, that belongs to one of size ranks.
func shareOf(rank, size int) (lo, hi int) {
	return rank * side / size * side, (rank + 1) * side / size * side
}

func (s strip) top() []byte    { return s[:side] }
func (s strip) bottom() []byte { return s[len(s)-side:] }

// next returns the following generation, given the rows that border on s.
func (s strip) next(above, below []byte) strip {
	padded := slices.Concat(above, s, below)
	next := make(strip, len(s))
	for i, cell := range s {
		x := i % side
		left, right := (x+side-1)%side, (x+1)%side
		var block byte // the live cells among the nine around and including this one
		for row := i - x; row < i-x+3*side; row += side {
			block += padded[row+left] + padded[row+x] + padded[row+right]
		}
		if block == 3 || block == 4 && cell == 1 {
			next[i] = 1
		}
	}
	return next
}
