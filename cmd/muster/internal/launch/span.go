package launch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Span is the value of a flag that takes N or MIN:MAX.
type Span struct {
	Min, Max int
	// Ranged is set if it was given as MIN:MAX.
	Ranged bool
}

// Set implements pflag.Value.
func (s *Span) Set(text string) error {
	from, to, ranged := strings.Cut(strings.TrimSpace(text), ":")
	if !ranged {
		to = from
	}
	least, errMin := parseCount(from)
	most, errMax := parseCount(to)
	switch {
	case errMin != nil || errMax != nil:
		return errors.New("want a number, or MIN:MAX")
	case ranged && least < 1:
		return errors.New("MIN must be at least 1")
	case least > most:
		return fmt.Errorf("MIN %d is above MAX %d", least, most)
	}
	*s = Span{least, most, ranged}
	return nil
}

// parseCount reads what an integer flag does, and 010 as ten.
func parseCount(text string) (int, error) {
	if n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSpace(text), "_", "")); err == nil {
		return n, nil
	}
	n, err := strconv.ParseInt(text, 0, 32)
	return int(n), err
}

// Type implements pflag.Value.
func (*Span) Type() string { return "span" }

func (s *Span) String() string {
	if s.Min == s.Max {
		return strconv.Itoa(s.Max)
	}
	return fmt.Sprintf("%d:%d", s.Min, s.Max)
}
