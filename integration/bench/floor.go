package main

import (
	"errors"
	"net"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
)

// corkedConn gathers what is written while it is corked.
type corkedConn struct {
	net.Conn
	mu     sync.Mutex
	corked bool
	held   []byte
}

func (c *corkedConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.corked {
		return c.Conn.Write(data)
	}
	c.held = append(c.held, data...)
	return len(data), nil
}

func (c *corkedConn) cork(corked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked = corked; !corked {
		must(c.Conn.Write(c.held))
		c.held = c.held[:0]
	}
}

// floor gives amqp091-go one ready-made message again and again, with writes
// coalesced and confirms pipelined. It shows what that library costs by itself.
func floor(j job) work {
	conn := &corkedConn{}
	channel := must(must(amqp.DialConfig(j.Broker, amqp.Config{Dial: func(network, to string) (_ net.Conn, err error) {
		conn.Conn, err = net.Dial(network, to)
		return conn, err
	}})).Channel())
	check(channel.Confirm(false))
	message := j.publishing()
	perWrite := min(max(256<<10/len(message.Body), 1), 128)
	return whole(func(n int) error {
		var unconfirmed []*amqp.DeferredConfirmation
		for n > 0 || len(unconfirmed) > 0 {
			if n == 0 || len(unconfirmed) >= j.Goroutines {
				if !unconfirmed[0].Wait() {
					return errors.New("the broker refused a task")
				}
				unconfirmed = unconfirmed[1:]
				continue
			}
			conn.cork(true)
			for range min(n, perWrite) {
				unconfirmed = append(unconfirmed, must(channel.PublishWithDeferredConfirm("", j.Queue, true, false, message)))
				n--
			}
			conn.cork(false)
		}
		return nil
	})
}
