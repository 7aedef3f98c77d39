package main

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/celery-headroom/headroom/celery/celerytest"
)

// Class and method ids.
const (
	connectionTuneOk = 10<<16 | 31
	basicAck         = 60<<16 | 80
)

// publishing returns the message that Headroom makes of the job's task.
func (j job) publishing() amqp.Publishing {
	recorder := must(celerytest.New(j.config()))
	must(recorder.Send(ctx, j.task()))
	return recorder.Sent()[0].Publishing
}

// recordingConn keeps each write.
type recordingConn struct {
	net.Conn
	writes [][]byte
}

func (c *recordingConn) Write(data []byte) (int, error) {
	c.writes = append(c.writes, bytes.Clone(data))
	return c.Conn.Write(data)
}

// record returns what amqp091-go writes to open a confirming channel, and to
// publish the job's task, which it does once.
func record(j job) (address string, handshake [][]byte, publish []byte) {
	conn := &recordingConn{}
	connection := must(amqp.DialConfig(j.Broker, amqp.Config{Dial: func(network, to string) (_ net.Conn, err error) {
		address = to
		conn.Conn, err = net.Dial(network, to)
		return conn, err
	}}))
	defer connection.Close()
	channel := must(connection.Channel())
	check(channel.Confirm(false))
	opened := len(conn.writes)
	must(channel.PublishWithDeferredConfirm("", j.Queue, true, false, j.publishing())).Wait()
	return address, conn.writes[:opened], bytes.Join(conn.writes[opened:], nil)
}

// limit writes ready-made frames, with j.Goroutines of them unconfirmed at most.
// It shows what the broker can take from a client that costs next to nothing.
func limit(j job) work {
	address, handshake, publish := record(j)
	conn := must(net.Dial("tcp", address))
	replies := bufio.NewReader(conn)
	for _, request := range handshake {
		must(conn.Write(request))
		if len(request) < 11 || binary.BigEndian.Uint32(request[7:]) != connectionTuneOk {
			readMethod(replies)
		}
	}

	perWrite := max(256<<10/len(publish), 1)
	frames := bytes.Repeat(publish, perWrite)
	written, confirmed, alreadySent := 0, 0, 1
	return whole(func(n int) error {
		goal := written + n - alreadySent
		for alreadySent = 0; confirmed < goal; {
			if room := min(j.Goroutines-(written-confirmed), goal-written, perWrite); room > 0 && replies.Buffered() == 0 {
				must(conn.Write(frames[:room*len(publish)]))
				written += room
				continue
			}
			method := readMethod(replies)
			if binary.BigEndian.Uint32(method) != basicAck {
				return fmt.Errorf("the broker sent % x", method)
			}
			// One queue confirms in order, so the tag is also the count.
			confirmed = max(confirmed, int(binary.BigEndian.Uint64(method[4:])))
		}
		return nil
	})
}

// readMethod skips heartbeats.
func readMethod(r *bufio.Reader) []byte {
	for {
		var head [7]byte
		must(io.ReadFull(r, head[:]))
		payload := make([]byte, binary.BigEndian.Uint32(head[3:])+1)
		must(io.ReadFull(r, payload))
		if head[0] == 1 {
			return payload
		}
	}
}
