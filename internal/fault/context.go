package fault

import (
	"context"
	"errors"
)

// OfContext returns an error that matches both ctx's error and its cause.
func OfContext(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return Also(New(cause, nil, "%v", cause), ctx.Err()).Err
}
