package celery_test

import (
	"cmp"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/budget"
	"github.com/celery-headroom/headroom/celery"
)

func TestNewNamesTheBadSetting(t *testing.T) {
	for want, config := range map[string]celery.Config{
		"BrokerURL is empty":       {BrokerURL: " \n"},
		"quotation mark":           {BrokerURL: `"amqp://guest:s3cret@127.0.0.1//"`},
		"must begin with amqp://":  {BrokerURL: "guest:s3cret@127.0.0.1"},
		"begins with sqs://":       {BrokerURL: "sqs://guest:s3cret@127.0.0.1"},
		"port":                     {BrokerURL: "amqp://guest:s3cret@127.0.0.1:port//"},
		"ResultBackend":            {ResultBackend: "redis://:s3cret@127.0.0.1/first"},
		"Serializer":               {Serializer: "yaml"},
		"Compression":              {Compression: "rar"},
		"Workers":                  {Workers: "4.4"},
		"Budget.Reserve":           {Budget: budget.Policy{Reserve: -1}},
		"Timeout is -1s":           {Timeout: -time.Second},
		"Broker.MaxInFlight":       {Broker: celery.BrokerOptions{MaxInFlight: -1}},
		"DefaultQueue":             {DefaultQueue: strings.Repeat("q", 256)},
		"Routes[0]: the Pattern":   {Routes: []celery.Route{{Queue: "q"}}},
		`Routes[0]: Pattern "*["`:  {Routes: []celery.Route{{Pattern: "*["}}},
		"Routes[1]: priority":      {Routes: []celery.Route{{Pattern: "a"}, {Pattern: "b", Priority: new(-1)}}},
		"Defaults takes no Name":   {Defaults: celery.Task{ID: "same"}},
		"use DefaultQueue":         {Defaults: celery.Task{Queue: "q"}},
		"Defaults: the header nam": {Defaults: celery.Task{Headers: map[string]any{"task": 1}}},
		"Middleware":               {Middleware: []celery.Middleware{nil}},
	} {
		config.BrokerURL = cmp.Or(config.BrokerURL, "amqp://127.0.0.1:1//")
		if _, err := celery.New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("error = %v, want %q and no password", err, want)
		}
	}
}

func TestWorkersChoosesHowValuesAreWritten(t *testing.T) {
	task := celery.Task{Name: "t", Args: []any{celery.Decimal("1.10")}}
	for workers, want := range map[celery.Workers]any{
		celery.Celery52: "1.10", "5.2.7": "1.10", "5.3": celery.Decimal("1.10"), "": celery.Decimal("1.10"),
	} {
		if got := sendOne(t, celery.Config{Workers: workers}, task).Args[0]; got != want {
			t.Errorf("Workers %q: %#v", workers, got)
		}
	}
}

func TestConfigFromEnv(t *testing.T) {
	for name, value := range map[string]string{
		"CELERY_BROKER_WRITE_URL":                 "",
		"CELERY_BROKER_URL":                       " redis://127.0.0.1:1/0\r",
		"BROKER_URL":                              "amqp://old",
		"CELERY_RESULT_BACKEND":                   "rpc://",
		"CELERY_TASK_SERIALIZER":                  "msgpack",
		"CELERY_MESSAGE_COMPRESSION":              "gzip",
		"CELERY_TASK_DEFAULT_QUEUE":               "jobs",
		"CELERY_TASK_DEFAULT_PRIORITY":            "0",
		"CELERY_TASK_SEND_SENT_EVENT":             "True",
		"CELERY_RESULT_EXPIRES":                   "3600",
		"CELERY_BROKER_TRANSPORT_OPTIONS":         `{"global_keyprefix": "app:", "priority_steps": [0, 5], "visibility_timeout": 60}`,
		"CELERY_RESULT_BACKEND_TRANSPORT_OPTIONS": `{"master_name": "main"}`,
		"HEADROOM_WORKERS":                        "5.2",
	} {
		t.Setenv(name, value)
	}
	want := celery.Config{
		BrokerURL: "redis://127.0.0.1:1/0", ResultBackend: "rpc://", Serializer: "msgpack", Compression: "gzip",
		DefaultQueue: "jobs", Defaults: celery.Task{Priority: new(0)}, SendEvents: true, Workers: celery.Celery52,
		Broker:  celery.BrokerOptions{KeyPrefix: "app:", PrioritySteps: []int{0, 5}},
		Results: celery.ResultOptions{Expiry: time.Hour, MasterName: "main"},
	}
	if got, err := celery.ConfigFromEnv(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}

	for name, value := range map[string]string{
		"CELERY_BROKER_URL":               `"amqp://guest:s3cret@127.0.0.1//"`,
		"CELERY_TASK_DEFAULT_PRIORITY":    "high",
		"CELERY_BROKER_TRANSPORT_OPTIONS": "{'sentinel_kwargs': {'password': 's3cret'}}",
	} {
		t.Setenv(name, value)
		if _, err := celery.ConfigFromEnv(); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("error = %v, want %s and no password", err, name)
		}
	}
}
