package mainjob

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

type line struct {
	SKU      string  `json:"sku"`
	Quantity int64   `json:"quantity"`
	Price    float64 `json:"price"`
}

type order struct {
	Customer string `json:"customer"`
	Lines    []line `json:"lines"`
	Notes    string `json:"notes"`
}

// pickledOrder returns an order, and a jobs.Context of that state whose pickle has bigHeader bytes.
func pickledOrder(t *testing.T) (order, celery.Pickled) {
	t.Helper()
	state := order{Customer: "北京商贸 🚀", Notes: text(1000)}
	for i := range 2500 {
		state.Lines = append(state.Lines, line{fmt.Sprint("SKU-", i), int64(i) << 40, float64(i) / 3})
	}
	pickle := func() celery.Pickled {
		return celery.Pickle(celery.Object{Module: "jobs", Class: "Context", State: state})
	}
	data, err := pickle().PythonValue()
	rig.Check(t, err)
	state.Notes += text(bigHeader - len(data.([]byte)))
	return state, pickle()
}

func TestTaskUnpicklesTheBigHeader(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		state, header := pickledOrder(t)
		for _, serializer := range binarySerializers(site) {
			for _, compression := range []string{"none", "gzip", "zstd"} {
				t.Run(serializer+"/"+compression, func(t *testing.T) {
					client := clientFor(t, site, celery.Config{Serializer: serializer, Compression: compression})
					result := send(t, client, celery.Task{Name: "jobs.unpickle", Headers: map[string]any{"context": header, "tenant": "a"}})
					got := resultOf[struct {
						Size  int
						Class string
						State order
					}](t, site, result.ID)

					wantEqual(t, "the header's size", got.Size, bigHeader)
					wantEqual(t, "its class", got.Class, "Context")
					if !reflect.DeepEqual(got.State, state) {
						t.Error("the task unpickled another value than was sent")
					}
					wantMoved(t, result, "context")
					wantEqual(t, "the plug-in is needed", result.Budget.Plugin, budget.PluginOnRetry)
				})
			}
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

// wantMoved fails unless exactly the named headers went into the body, in that order.
func wantMoved(t *testing.T, result *celery.Result, names ...string) {
	t.Helper()
	var moved []string
	for _, move := range result.Budget.Moves {
		moved = append(moved, move.Name)
		wantEqual(t, "the place of "+move.Name, move.To, budget.InBody)
	}
	wantEqual(t, "the moved headers", strings.Join(moved, " "), strings.Join(names, " "))
}

func TestTenMegabyteHeaderArrives(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		header := noise(10_000_000)
		want := described(header)
		for _, serializer := range binarySerializers(site) {
			client := clientFor(t, site, celery.Config{Serializer: serializer})
			result := send(t, client, headerTask(map[string]any{"context": header}))
			wantEqual(t, serializer, resultOf[map[string]string](t, site, result.ID)["context"], want)
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

func TestFiveThousandSmallHeadersArrive(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		headers, want := map[string]any{}, map[string]string{}
		for i := range 5000 {
			name, value := fmt.Sprintf("feature_%04d", i), fmt.Sprintf("variant-%d-%s", i, text(i%30))
			headers[name], want[name] = value, "'"+value+"'"
		}
		for _, serializer := range serializers {
			result := send(t, clientFor(t, site, celery.Config{Serializer: serializer}), headerTask(headers))
			if got := resultOf[map[string]string](t, site, result.ID); !reflect.DeepEqual(got, want) {
				t.Errorf("%s: the task saw other headers than were sent", serializer)
			}
			// No more moves than it takes: the last one would not fit back.
			report := result.Budget
			if n := len(report.Moves); n == 0 || report.Size > report.Limit || report.Size+report.Moves[n-1].Size <= report.Limit {
				t.Errorf("%s: %d moves left %d bytes, with a limit of %d", serializer, n, report.Size, report.Limit)
			}
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

func TestLargestHeadersMoveAndPinnedOnesStay(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Budget: budget.Policy{Pinned: []string{"pinned"}}})
		result := send(t, client, celery.Task{Name: "any", Headers: map[string]any{
			"pinned": text(90_000), "large": text(80_000), "medium": text(30_000), "small": text(10_000), "tenant": "a",
		}})
		wantMoved(t, result, "large", "medium")

		table := consume(t, vhost, queue)().Headers
		for name, stays := range map[string]bool{"pinned": true, "large": false, "medium": false, "small": true, "tenant": true} {
			wantEqual(t, name+" is in the table", table[name] != nil, stays)
		}
	})
}

func TestRefuseMovesNothing(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		vhost := pair.Vhost(t)
		queue := vhost.Queue(t, nil)
		client := newClient(t, celery.Config{BrokerURL: vhost.URL, DefaultQueue: queue, Budget: budget.Policy{Overflow: budget.Refuse}})
		fitting := celery.Task{Name: "any", Headers: map[string]any{"context": text(100_000)}}
		limit := send(t, client, fitting).Budget.Limit

		_, err := client.Send(t.Context(), celery.Task{Name: "any", Headers: map[string]any{"context": noise(bigHeader), "tenant": "a"}})
		wantNotSent(t, err, celery.ErrInvalid, `"context"`, fmt.Sprint(limit))
		overflow, ok := errors.AsType[*budget.OverflowError](err)
		if !ok || overflow.Size <= bigHeader || overflow.Limit != limit || len(overflow.Largest) != 2 || overflow.Largest[0].Name != "context" {
			t.Errorf("the error is %#v", overflow)
		}

		wantMoved(t, send(t, client, fitting))
		wantEqual(t, "tasks in the queue", queued(t, vhost, queue), 2)
		wantConnectionsUp(t, vhost)
	})
}
