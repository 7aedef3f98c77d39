package celery_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/celery-headroom/headroom/celery"
)

func TestADefinitionsArguments(t *testing.T) {
	type report struct {
		ID   int    `json:"report_id"`
		Lang string `json:"lang,omitempty"`
	}
	when := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	for name, c := range map[string]struct {
		task   celery.Task
		args   []any
		kwargs map[string]any
	}{
		"struct":  {celery.Define[report, any]("t").Task(report{ID: 7}), []any{}, map[string]any{"report_id": int64(7)}},
		"pointer": {celery.Define[*report, any]("t").Task(&report{7, "zh"}), []any{}, map[string]any{"report_id": int64(7), "lang": "zh"}},
		"none":    {celery.Define[struct{}, any]("t").Task(struct{}{}), []any{}, map[string]any{}},
		"tuple":   {celery.Define[celery.Tuple, any]("t").Task(celery.Tuple{1, "a"}), []any{int64(1), "a"}, map[string]any{}},
		"list":    {celery.Define[[]int, any]("t").Task([]int{1}), []any{[]any{int64(1)}}, map[string]any{}},
		"time":    {celery.Define[time.Time, any]("t").Task(when), []any{when}, map[string]any{}},
		"with defaults": {
			celery.Define[report, any]("t", celery.Task{Args: []any{"first"}, Kwargs: map[string]any{"lang": "en", "report_id": 0}}).Task(report{ID: 7}),
			[]any{"first"}, map[string]any{"report_id": int64(7), "lang": "en"},
		},
	} {
		sent := sendOne(t, celery.Config{}, c.task)
		if !reflect.DeepEqual(sent.Args, c.args) || !reflect.DeepEqual(sent.Kwargs, c.kwargs) {
			t.Errorf("%s: args %#v, kwargs %#v", name, sent.Args, sent.Kwargs)
		}
	}
}

func TestCallBeatsTaskBeatsClient(t *testing.T) {
	client := recorder(t, celery.Config{Serializer: "msgpack", Defaults: celery.Task{
		Priority: new(1), TimeLimit: time.Hour, Countdown: time.Minute, IgnoreResult: new(true),
		Headers: map[string]any{"a": "client", "b": "client", "c": "client"},
	}})
	definition := celery.Define[int, string]("t", celery.Task{
		Queue: "task", Priority: new(5), IgnoreResult: new(false), Headers: map[string]any{"b": "task", "c": "task"},
	})
	if err := client.Return("t", "done"); err != nil {
		t.Fatal(err)
	}
	eta := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	result, err := definition.Send(t.Context(), client.Client, 1, celery.Task{Priority: new(0), ETA: eta, Headers: map[string]any{"c": "call"}})
	if err != nil {
		t.Fatal(err)
	}
	sent := client.Sent("t")[0]
	if sent.Publishing.Priority != 0 || !sent.ETA.Equal(eta) || sent.Queue != "task" || sent.TimeLimit != time.Hour ||
		sent.Serializer.String() != "msgpack" || !reflect.DeepEqual(sent.Headers, map[string]any{"a": "client", "b": "task", "c": "call"}) {
		t.Errorf("sent %+v", sent.Options)
	}
	if value, err := result.Get(t.Context()); value != "done" || err != nil {
		t.Errorf("got %q, %v", value, err)
	}
}

// A field that inherit forgets would be dropped from a Definition in silence.
func TestADefinitionKeepsEveryOption(t *testing.T) {
	for field := range reflect.TypeFor[celery.Task]().Fields() {
		if !field.IsExported() || field.Name == "Name" {
			continue
		}
		var defaults celery.Task
		value := reflect.ValueOf(&defaults).Elem().FieldByIndex(field.Index)
		switch value.Kind() {
		case reflect.String:
			value.SetString("x")
		case reflect.Bool:
			value.SetBool(true)
		case reflect.Pointer:
			value.Set(reflect.New(field.Type.Elem()))
		case reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case reflect.Map:
			value.Set(reflect.ValueOf(map[string]any{"k": 1}))
		case reflect.Struct:
			value.Set(reflect.ValueOf(time.Now()))
		default:
			value.Set(reflect.ValueOf(1).Convert(field.Type))
		}
		task := celery.Define[struct{}, any]("t", defaults).Task(struct{}{}, celery.Task{})
		if !reflect.DeepEqual(reflect.ValueOf(task).FieldByIndex(field.Index).Interface(), value.Interface()) {
			t.Errorf("%s is lost", field.Name)
		}
	}
}
