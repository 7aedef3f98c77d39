package celery

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/celery-headroom/headroom/protocol"
)

// Route is an entry of Celery's task_routes. An exact name beats a pattern, and
// an earlier route beats a later one. A task's own options beat its route's.
type Route struct {
	// Pattern is a task name or, if it has a "*", a glob such as "reports.*".
	Pattern    string
	Queue      string
	Exchange   string
	RoutingKey string
	Priority   *int
}

// router finds a task's route and its address at the broker.
type router struct {
	exact        map[string]*Route
	globs        []*Route
	defaultQueue string
	queues       map[string]*Queue
	// anyQueue stands for the queues that are not listed.
	anyQueue *Queue
}

// Python's globs treat "/" and "\" as any other character, and negate with "!".
var (
	globName    = strings.NewReplacer("/", "\x00")
	globPattern = strings.NewReplacer("/", "\x00", `\`, `\\`, "[!", "[^")
)

func newRouter(config *Config) (router, error) {
	r := router{
		exact: map[string]*Route{}, queues: map[string]*Queue{},
		defaultQueue: config.DefaultQueue, anyQueue: &Queue{},
	}
	for i, route := range config.Routes {
		if err := r.add(route); err != nil {
			return r, fmt.Errorf("Routes[%d]: %w", i, err)
		}
	}
	for i, queue := range slices.Backward(config.Queues) {
		r.queues[queue.Name] = &config.Queues[i]
	}
	if config.DeclareMissing != nil {
		r.anyQueue = new(*config.DeclareMissing)
	}
	return r, nil
}

func (r *router) add(route Route) error {
	if route.Pattern == "" {
		return errors.New("the Pattern is empty")
	}
	task := Task{Name: route.Pattern}
	task.inheritRoute(&route)
	if err := task.lower(new(protocol.Signature)); err != nil {
		return err
	}
	if !strings.Contains(route.Pattern, "*") {
		r.exact[route.Pattern] = cmp.Or(r.exact[route.Pattern], &route)
		return nil
	}
	route.Pattern = globPattern.Replace(route.Pattern)
	if _, err := path.Match(route.Pattern, ""); err != nil {
		return fmt.Errorf("Pattern %q: %w", task.Name, err)
	}
	r.globs = append(r.globs, &route)
	return nil
}

// match returns the route of the named task, or nil.
func (r *router) match(name string) *Route {
	if route := r.exact[name]; route != nil || len(r.globs) == 0 {
		return route
	}
	name = globName.Replace(name)
	for _, route := range r.globs {
		if matched, _ := path.Match(route.Pattern, name); matched {
			return route
		}
	}
	return nil
}

// address fills in the exchange and the routing key that call is published with.
func (r *router) address(call *protocol.Options) {
	if call.Exchange != "" && call.RoutingKey != "" {
		return
	}
	name := cmp.Or(call.Queue, r.defaultQueue)
	queue := cmp.Or(r.queues[name], r.anyQueue)
	switch {
	case call.Exchange != "":
		call.RoutingKey = cmp.Or(queue.RoutingKey, name)
	case queue.ExchangeType == "" || queue.ExchangeType == "direct":
		// As Python does, through the default exchange, which needs no binding.
		call.Queue, call.RoutingKey = name, name
	default:
		call.Queue, call.Exchange = name, cmp.Or(queue.Exchange, name)
		call.RoutingKey = cmp.Or(call.RoutingKey, queue.RoutingKey, name)
	}
}
