package bench

import "cmp"

// WithoutData is a workload that has nothing to fill or check.
func WithoutData(step func() error) Workload {
	return Workload{
		Fill:  func(uint64) {},
		Step:  func(uint64) error { return step() },
		Check: func(uint64, int) error { return nil },
	}
}

// FromRankZero is a workload whose step spreads rank 0's buf.
func FromRankZero(me int, buf []byte, step func(stamp uint64) error) Workload {
	return Workload{
		Fill: func(salt uint64) {
			if me == 0 {
				Fill(buf, 0, salt)
			}
		},
		Step: func(stamp uint64) error {
			if me == 0 {
				SetStamp(buf, 0, stamp)
			}
			return step(stamp)
		},
		Check: func(salt uint64, _ int) error { return Check(buf, 0, salt) },
	}
}

// RoundTrip is the workload of rank 0 or 1 in sending data there and back.
func RoundTrip(me, bytes int, send, recv func([]byte) error) Workload {
	buf := make([]byte, bytes)
	return FromRankZero(me, buf, func(stamp uint64) error {
		if me == 0 {
			if err := send(buf); err != nil {
				return err
			}
			return cmp.Or(recv(buf), CheckStamp(buf, 1, stamp))
		}
		if err := cmp.Or(recv(buf), CheckStamp(buf, 0, stamp)); err != nil {
			return err
		}
		SetStamp(buf, 1, stamp)
		return send(buf)
	})
}
