// Package fault builds muster's errors, and keeps other people's text harmless.
package fault

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster/messages"
)

// maxText bounds text from users and peers, in bytes.
const maxText = 2048

type detail struct {
	text  string
	kinds []error
}

func (d *detail) Error() string   { return d.text }
func (d *detail) Unwrap() []error { return d.kinds }

// New returns an error that blames ranks and matches kind, which may be nil.
func New(kind error, ranks []int, format string, args ...any) *messages.Error {
	d := &detail{text: fmt.Sprintf(format, args...)}
	if kind != nil {
		d.kinds = []error{kind}
	}
	return &messages.Error{Ranks: ranks, Err: d}
}

// Invalid returns the error for bad input.
func Invalid(format string, args ...any) *messages.Error {
	return New(nil, nil, format, args...)
}

// OutOfRange returns the error for a rank that a group of that size does not have.
func OutOfRange(rank, size int) *messages.Error {
	return Invalid("rank %d is out of range for size %d", rank, size)
}

// TooLarge returns the error for a length above MaxMessage.
func TooLarge(length, limit int) *messages.Error {
	return New(messages.ErrTooLarge, nil, "%d bytes are above the limit of %d (MaxMessage)", length, limit)
}

// Also returns a copy of err that reads the same and matches kind as well.
func Also(err *messages.Error, kind error) *messages.Error {
	wider := *err
	wider.Err = &detail{Reason(err.Err), []error{err.Err, kind}}
	return &wider
}

// In returns a copy of err as the outcome of one operation.
func In(op string, seq uint64, err *messages.Error) *messages.Error {
	return &messages.Error{Op: op, Seq: seq, Ranks: append([]int(nil), err.Ranks...), Err: err.Err}
}

// Who returns text such as "rank 5 (node-b pid 4121)".
func Who(m messages.Member) string {
	if m.Rank == messages.AnyRank {
		return fmt.Sprintf("a rank with no seat (%s pid %d)", m.Host, m.PID)
	}
	return fmt.Sprintf("rank %d (%s pid %d)", m.Rank, m.Host, m.PID)
}

// Text returns s as one bounded line that no terminal or log acts upon. Clean
// text comes back unchanged, so every hop may apply it.
func Text(s string) string {
	if len(s) <= maxText && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' }) {
		return s
	}
	var out strings.Builder
	for _, r := range s {
		piece := string(r)
		if !unicode.IsGraphic(r) {
			piece = strings.Trim(strconv.QuoteRune(r), "'")
		}
		if out.Len()+len(piece) > maxText {
			for out.Len() < maxText { // so that the next hop cuts at the same place
				out.WriteByte('.')
			}
			return out.String() + "…"
		}
		out.WriteString(piece)
	}
	return out.String()
}
