package redislink

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/celery-headroom/headroom/internal/transport"
)

const maxPriority = 9

// keys names lists, sets and channels as kombu does.
type keys struct {
	prefix, separator string
	// suffixes has the end of a list's name for each priority.
	suffixes [maxPriority + 1]string
}

func newKeys(options transport.Options) (keys, error) {
	k := keys{prefix: options.KeyPrefix, separator: cmp.Or(options.Separator, "\x06\x16")}
	steps := options.PrioritySteps
	if len(steps) == 0 {
		steps = []int{0, 3, 6, 9}
	}
	if steps[0] < 0 || !slices.IsSorted(steps) {
		return k, fmt.Errorf("Broker.PrioritySteps is %v; it must rise, from 0 or more", steps)
	}
	for priority := range k.suffixes {
		step := steps[len(steps)-1] // where kombu puts a priority below the first step
		for _, candidate := range steps {
			if candidate <= priority {
				step = candidate
			}
		}
		if step != 0 {
			k.suffixes[priority] = k.separator + strconv.Itoa(step)
		}
	}
	return k, nil
}

func (k *keys) list(queue string, priority uint8) string {
	return k.prefix + queue + k.suffixes[min(priority, maxPriority)]
}

// lists returns all the lists of a queue.
func (k *keys) lists(queue string) []string {
	var lists []string
	for priority := range uint8(maxPriority + 1) {
		if list := k.list(queue, priority); !slices.Contains(lists, list) {
			lists = append(lists, list)
		}
	}
	return lists
}

func (k *keys) bindings(exchange string) string { return k.prefix + "_kombu.binding." + exchange }

// channel has the database in it, as all databases share the channels.
func (k *keys) channel(db int, exchange, routingKey string) string {
	channel := k.prefix + "/" + strconv.Itoa(db) + "." + exchange
	if routingKey != "" {
		channel += "/" + routingKey
	}
	return channel
}
