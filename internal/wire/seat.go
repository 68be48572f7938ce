package wire

// NoSeat is the rank in the frames of a process that waits for any seat.
const NoSeat = 1 << 31
