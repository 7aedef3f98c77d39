package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	redigo "github.com/gomodule/redigo/redis"
	"github.com/google/uuid"
	gopher "github.com/marselester/gopher-celery"
	gophergoredis "github.com/marselester/gopher-celery/goredis"
	gopherredigo "github.com/marselester/gopher-celery/redis"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/redis/go-redis/v9"

	"github.com/celery-headroom/headroom/celery"
)

type plainEmbed struct {
	Callbacks any `json:"callbacks"`
	Errbacks  any `json:"errbacks"`
	Chain     any `json:"chain"`
	Chord     any `json:"chord"`
}

// emptyTail follows the args in a body with no kwargs.
const emptyTail = `,{},{"callbacks":null,"errbacks":null,"chain":null,"chord":null}]`

func plainBody(task celery.Task) []any {
	args, kwargs := task.Args, task.Kwargs
	if args == nil {
		args = []any{}
	}
	if kwargs == nil {
		kwargs = map[string]any{}
	}
	return []any{args, kwargs, plainEmbed{}}
}

// plain is what a careful Go programmer writes: encoding/json, Celery's 19
// headers, one channel, and each goroutine waiting for its confirm. Its reprs
// are the start of the body, which costs it less than real ones would.
func plain(j job) work {
	channel := must(must(amqp.DialTLS(j.Broker, j.tls())).Channel())
	check(channel.Confirm(false))
	task, origin := j.task(), fmt.Sprintf("gen%d@%s", os.Getpid(), must(os.Hostname()))
	return j.each(func() error {
		body, err := json.Marshal(plainBody(task))
		if err != nil {
			return err
		}
		id := uuid.NewString()
		headers := amqp.Table{
			"lang": "py", "task": task.Name, "id": id, "shadow": nil, "eta": nil, "expires": nil,
			"group": nil, "group_index": nil, "retries": 0, "timelimit": []any{nil, nil},
			"root_id": id, "parent_id": nil, "argsrepr": string(body[1:min(len(body)-len(emptyTail), 1024)]), "kwargsrepr": "{}",
			"origin": origin, "ignore_result": false, "replaced_task_nesting": 0, "stamped_headers": nil, "stamps": amqp.Table{},
		}
		for name, value := range task.Headers {
			headers[name] = value
		}
		confirm, err := channel.PublishWithDeferredConfirm("", j.Queue, true, false, amqp.Publishing{
			Headers: headers, ContentType: "application/json", ContentEncoding: "utf-8",
			CorrelationId: id, DeliveryMode: amqp.Persistent, Body: body,
		})
		if err == nil && !confirm.Wait() {
			err = errors.New("the broker refused a task")
		}
		return err
	})
}

// The gopher-celery contenders keep a connection for each goroutine.

func gopherOnRedigo(j job) work {
	pool := &redigo.Pool{MaxIdle: j.Goroutines, Dial: func() (redigo.Conn, error) { return redigo.DialURL(j.Broker) }}
	return gopherOn(j, gopherredigo.NewBroker(gopherredigo.WithPool(pool)))
}

func gopherOnGoRedis(j job) work {
	options := must(redis.ParseURL(j.Broker))
	options.PoolSize = j.Goroutines
	return gopherOn(j, gophergoredis.NewBroker(gophergoredis.WithClient(redis.NewClient(options))))
}

func gopherOn(j job, broker gopher.Broker) work {
	app, task := gopher.NewApp(gopher.WithBroker(broker)), j.task()
	return j.each(func() error { return app.Delay(task.Name, j.Queue, task.Args...) })
}
