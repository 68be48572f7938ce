package rank

import "github.com/muster/muster/actors/rank/internal/proxies"

// await has done called with the result of a proxy's call.
func (r *rank) await(id uint64, done func(proxies.Result)) uint64 {
	r.jobs[id] = done
	return id
}

func (r *rank) onResult(result proxies.Result) {
	if done := r.jobs[result.ID]; done != nil {
		delete(r.jobs, result.ID)
		done(result)
	}
}
