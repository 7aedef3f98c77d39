package values

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/integration/rig"
	"github.com/celery-headroom/headroom/protocol/codec"
	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

// readCase is a Python value, and what Go reads from the forms that carry it.
// Every pickle protocol does; "json" stands for 5.6's, "legacy" for 5.2's.
type readCase struct {
	python string
	want   any
	forms  string
}

func instance(module, class string, args list, state any) pyvalue.Object {
	return pyvalue.Object{Module: module, Class: class, Args: args, State: state}
}

func at(offset time.Duration, hour, minute int) time.Time {
	return time.Date(2027, 10, 31, hour, minute, 0, 0, time.FixedZone("", int(offset.Seconds())))
}

const everyForm = "pickle json legacy msgpack"

var readCases = []readCase{
	{"[None, True, False, 0, -1, 255, 65536, 2**31, -2**63, 2**63-1, 2**64-1]",
		list{nil, true, false, 0, -1, 255, 65536, 1 << 31, math.MinInt64, math.MaxInt64, new(big.Int).SetUint64(math.MaxUint64)}, everyForm},
	{"[2**64, -2**71, 10**3000]", list{power(2, 64), power(-2, 71), power(10, 3000)}, "pickle json legacy"},
	{"[2.0, -0.0, 1e300, float('nan'), float('inf'), -float('inf')]",
		list{2.0, math.Copysign(0, -1), 1e300, math.NaN(), math.Inf(1), math.Inf(-1)}, everyForm},
	{`['', 'NaN é中😀\\u0041\\\n\r\x00\x1a', 'x' * 70000]`, list{"", "NaN é中😀\\u0041\\\n\r\x00\x1a", strings.Repeat("x", 70000)}, everyForm},
	{`[b'', b'abc', b'\xff\x00\n']`, list{[]byte{}, []byte("abc"), []byte("\xff\x00\n")}, "pickle json msgpack"},
	{`[bytearray(), bytearray(b'\xff')]`, list{[]byte{}, []byte{0xff}}, "pickle msgpack"},
	{"[(), (1,), (1, 2, 3, 4), {'a': {}}, [[1]] * 2]", list{list{}, list{1}, list{1, 2, 3, 4}, dict{"a": dict{}}, list{list{1}, list{1}}}, everyForm},
	{"{str(n): [n] for n in range(3000)}", func() dict {
		d := dict{}
		for n := range 3000 {
			d[fmt.Sprint(n)] = list{n}
		}
		return d
	}(), everyForm},
	{"nested(200)", nested(200), everyForm},
	{"{1: 'a', (2, 3): 'b'}", pyvalue.Dict{{Key: 1, Value: "a"}, {Key: list{2, 3}, Value: "b"}}, "pickle msgpack"},
	{"[set(), {b'a'}, frozenset([(1,)]), collections.deque([1])]", list{list{}, list{[]byte("a")}, list{list{1}}, list{1}}, "pickle"},
	{"[collections.OrderedDict(a=1), collections.defaultdict(list, a=1), collections.Counter('a'), Row(a=1), collections.OrderedDict()]",
		list{dict{"a": 1}, dict{"a": 1}, dict{"a": 1}, dict{"a": 1}, dict{}}, everyForm},
	{"[" + pythonMoment + ", datetime(2027, 1, 2, 3, 4, 5, 6), date(2027, 1, 2), " + pythonID + ", UUID(int=1), Decimal('1.10')]",
		list{moment, moment, pyvalue.DateOf(moment), id, uuid.UUID{15: 1}, pyvalue.Decimal("1.10")}, "pickle json"},
	{"[time(3, 4), time(3, 4, 5, 6, utc)]", list{"03:04:00", "03:04:05.000006+00:00"}, "pickle json legacy"},
	{"[datetime(2027, 10, 31, tzinfo=zone) for zone in (timezone(timedelta(hours=-3.5), 'N'), tz.tzoffset(None, 3600), tz.UTC)]",
		list{at(-210*time.Minute, 0, 0), at(time.Hour, 0, 0), at(0, 0, 0)}, "pickle json"},
	{"[in_amsterdam(0, 2027, 10, 31, 2, 30), in_amsterdam(0, 2027, 10, 31, 12, 0)]", list{at(2*time.Hour, 2, 30), at(time.Hour, 12, 0)}, "pickle json"},
	// Python keeps the fold of a repeated hour only from protocol 4.
	{"in_amsterdam(1, 2027, 10, 31, 2, 30)", at(time.Hour, 2, 30), "pickle4 pickle5 json"},
	{"[Timestamp(1798859045, 6000), Timestamp(-1), Timestamp(1), msgpack.ExtType(5, b'abc')]",
		list{moment, time.Unix(-1, 0).UTC(), time.Unix(1, 0).UTC(), instance("msgpack.ext", "ExtType", list{5, []byte("abc")}, nil)}, "msgpack"},
	{"[timedelta(1, 2, 3), ValueError('a', 2), KeyError(), User('ann'), Point(1, 2), Colour.RED, User]", list{
		instance("datetime", "timedelta", list{1, 2, 3}, nil),
		instance("builtins", "ValueError", list{"a", 2}, nil),
		instance("builtins", "KeyError", list{}, nil),
		instance("values", "User", nil, dict{"name": "Ann"}),
		instance("values", "Point", list{1, 2}, nil),
		instance("values", "Colour", list{1}, nil),
		"values.User",
	}, "pickle"},
	{"[User.Role(), Slotted(3)]", list{
		instance("values", "User.Role", nil, nil), instance("values", "Slotted", nil, list{nil, dict{"size": 3}}),
	}, "pickle2 pickle3 pickle4 pickle5"},
}

// pythonWrites returns each {expression, form} as the given Celery's Python writes it.
func pythonWrites(t *testing.T, version string, requests [][2]string) (written [][]byte) {
	python := app
	python.Celery = version
	argument, _ := json.Marshal(requests)
	output := python.Run(t, "import sys, values; values.write_all(sys.argv[1])", string(argument))
	if err := json.Unmarshal([]byte(output), &written); err != nil || len(written) != len(requests) {
		t.Fatalf("%v: %.500s", err, output)
	}
	return written
}

// same compares by pickle, which tells every type and offset apart and takes NaN as equal to itself.
func same(got, want any) bool {
	plain, _ := pyvalue.Plain(want)
	a, errA := codec.Pickle.Append(nil, got, codec.Options{})
	b, errB := codec.Pickle.Append(nil, plain, codec.Options{})
	return errA == nil && errB == nil && slices.Equal(a, b) && reflect.TypeOf(got) == reflect.TypeOf(plain)
}

func TestWhatPythonWritesIsRead(t *testing.T) {
	for version, forms := range map[string]string{
		rig.Celery56: "pickle0 pickle1 pickle2 pickle3 pickle4 pickle5 json msgpack",
		rig.Celery52: "pickle0 pickle1 pickle2 pickle3 pickle4 legacy msgpack",
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			var requests [][2]string
			var wants []any
			for _, c := range readCases {
				for form := range strings.FieldsSeq(forms) {
					if slices.ContainsFunc(strings.Fields(c.forms), func(name string) bool { return strings.HasPrefix(form, name) }) {
						requests = append(requests, [2]string{c.python, strings.Replace(form, "legacy", "json", 1)})
						wants = append(wants, c.want)
					}
				}
			}
			requests = append(requests, [2]string{"b'ab' * 500", "gzip"}, [2]string{"b'ab' * 500", "zstd"})
			for i, data := range pythonWrites(t, version, requests) {
				python, form := requests[i][0], requests[i][1]
				if compression, err := codec.ParseCompression(form); err == nil {
					if got, err := compression.Expand(data, 1000); string(got) != strings.Repeat("ab", 500) {
						t.Errorf("%s: %q, %v", form, got, err)
					}
					continue
				}
				serializer, _ := codec.ParseSerializer(strings.TrimRight(form, "012345"))
				if got, err := serializer.Decode(data); err != nil || !same(got, wants[i]) {
					t.Errorf("%s in %s: %v\n got %.600s\nwant %.600s", python, form, err, fmt.Sprint(got), fmt.Sprint(wants[i]))
				}
			}
		})
	}
}
