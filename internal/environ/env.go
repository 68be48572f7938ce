// Package environ reads what launchers and users put in the environment. It
// touches nothing but the lookup function that it is given.
package environ

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/fault"
)

// Env looks up a variable, as os.Getenv does. An empty value counts as unset.
type Env func(name string) string

// variable is one variable and its value, which is empty if it is unset.
type variable struct{ name, value string }

// get returns the first of the variables that is set, or else the first.
func (e Env) get(names ...string) variable {
	for _, name := range names {
		if value := unquote(e(name)); value != "" {
			return variable{name, value}
		}
	}
	return variable{name: names[0]}
}

// with returns e with one variable replaced.
func (e Env) with(name, value string) Env {
	return func(wanted string) string {
		if wanted == name {
			return value
		}
		return e(wanted)
	}
}

// same reports whether two variables hold the same number.
func (e Env) same(name, other string) bool {
	n, err := strconv.Atoi(e.get(name).value)
	return err == nil && e.get(other).is(n)
}

// unquote drops the spaces and quotes around a value. Docker's --env-file keeps
// quotes, and a value taken from a file keeps its byte-order mark and last newline.
func unquote(s string) string {
	s = strings.TrimSpace(strings.TrimPrefix(s, "\ufeff"))
	for len(s) >= 2 && s[0] == s[len(s)-1] && (s[0] == '"' || s[0] == '\'') {
		s = strings.TrimSpace(s[1 : len(s)-1])
	}
	return s
}

func (v variable) isSet() bool { return v.value != "" }

func (v variable) is(want int) bool {
	n, err := strconv.Atoi(v.value)
	return err == nil && n == want
}

// invalid returns the error for a bad value. It quotes the value, so it is not
// for variables that may hold a secret.
func (v variable) invalid(format string, args ...any) error {
	return fault.Invalid("%s=%.80q: want %s", v.name, v.value, fmt.Sprintf(format, args...))
}

func (v variable) number(lowest, highest int) (int, error) {
	n, err := strconv.Atoi(v.value)
	if err != nil || n < lowest || n > highest {
		return 0, v.invalid("a number from %d to %d", lowest, highest)
	}
	return n, nil
}
