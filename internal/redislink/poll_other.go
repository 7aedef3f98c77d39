//go:build !unix

package redislink

import (
	"syscall"
	"time"
)

// readableWithin has no way to poll here, so every reader sleeps.
func readableWithin(syscall.RawConn, time.Duration) bool { return false }
