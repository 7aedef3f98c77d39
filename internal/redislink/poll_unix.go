//go:build unix

package redislink

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// readableWithin polls conn without sleeping, for span at most.
func readableWithin(conn syscall.RawConn, span time.Duration) (readable bool) {
	_ = conn.Control(func(fd uintptr) { // it fails only if the read that follows does
		watched := [1]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}} //nolint:gosec // a descriptor is a C int
		for start := time.Now(); !readable && time.Since(start) < span; {
			events, _ := unix.Poll(watched[:], 0)
			readable = events > 0
		}
	})
	return readable
}
