package fault

import (
	"fmt"
	"runtime/debug"
)

// Panic is a recovered panic as an error. Its text leaves the stack out, so that
// it fits on one line.
type Panic struct {
	Value any
	Stack []byte
}

// Recovered returns the Panic for a result of recover. The deferred function must
// call it, while the stack is still that of the panic.
func Recovered(value any) *Panic { return &Panic{value, debug.Stack()} }

func (p *Panic) Error() string { return fmt.Sprintf("panicked: %v", p.Value) }

// Unwrap returns the value, if that is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.Value.(error)
	return err
}
