//go:build unix

package redislink

import (
	"net"
	"testing"
	"time"
)

func TestPollingTakesNoDataAndRestsAfterAMiss(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	defer conn.Close()
	server, err := listener.Accept()
	check(err)
	defer server.Close()

	s := newSocket(conn, time.Minute)
	s.givenUp = func() bool { return false }
	for range 1 + 2 + 4 + 1 {
		s.poll()
	}
	if s.resting != 7 {
		t.Fatalf("after four polls in vain, %d reads rest", s.resting)
	}
	s.resting = 0
	_, err = server.Write([]byte(":1\r\n"))
	check(err)
	if !readableWithin(s.raw, time.Minute) {
		t.Fatal("the reply was not seen")
	}
	reply := make([]byte, 16)
	n, err := s.Read(reply)
	if string(reply[:n]) != ":1\r\n" || s.rest != 0 {
		t.Errorf("read %q, %v; the next miss would rest %d reads", reply[:n], err, s.rest)
	}
}
