package limits

import "time"

const (
	// ConnectTimeout bounds one attempt to open a socket. A new attempt resolves
	// the name again, and beats the kernel's SYN back-off.
	ConnectTimeout = 3 * time.Second
	// longestHeartbeat, plus the delay of a link's clock, stays within 15 s, so
	// that firewalls and NAT gateways remember an idle link.
	longestHeartbeat = 14 * time.Second
)

// HeartbeatInterval returns how long a link may be idle under a failure timeout.
func HeartbeatInterval(failureTimeout time.Duration) time.Duration {
	return min(failureTimeout/4, longestHeartbeat)
}
