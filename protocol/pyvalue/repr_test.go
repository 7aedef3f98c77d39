package pyvalue_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/celery-headroom/headroom/protocol/pyvalue"
)

func TestReprIsCut(t *testing.T) {
	for want, args := range map[string]list{
		"('xxxxxxxxxxxx...',)":      {strings.Repeat("x", 100)},
		"('中中中中...',)":              {strings.Repeat("中", 100)},
		"(b'ffffffffff" + "f...',)": {[]byte(strings.Repeat("\xff", 100))},
		"([0, 0, 0, 0, ...],)":      {make([]int, 100)},
		"(1...)":                    {1, make(chan int)},
		"('a\uFFFD',)":              {"a\xff"},
	} {
		if got := string(pyvalue.AppendArgsRepr(nil, args, 20)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReprAtEveryLimit(t *testing.T) {
	kwargs := dict{"中": list{"it's 文字😀", []byte("é字"), []byte{0xff}, huge, moment, id, pyvalue.Tuple{list{1}}},
		"a": map[int]any{2: pyvalue.Decimal("1.10"), 1: pyvalue.Object{Module: "m", Class: "C"}}}
	whole := string(pyvalue.AppendKwargsRepr(nil, kwargs, 1024))
	for limit := range len(whole) + 2 {
		got, kept := strings.CutPrefix(string(pyvalue.AppendKwargsRepr([]byte("é"), kwargs, limit)), "é")
		if !kept || len(got) > limit || !utf8.ValidString(got) || (got == whole) != (limit >= len(whole)) {
			t.Errorf("limit %d: %q", limit, got)
		}
	}
}

func TestReprVisitsOnlyWhatItShows(t *testing.T) {
	visits := 0
	counted := valuer(func() (any, error) { visits++; return 1, nil })
	items, table, byInt := make(list, 100_000), dict{}, map[int]any{}
	for i := range items {
		items[i], table[strconv.Itoa(i)], byInt[i] = counted, counted, counted
	}
	raw := json.RawMessage("[" + strings.Repeat("[],", 100_000) + "1]")
	for _, value := range []any{items, table, byInt, raw} {
		visits = 0
		allocs := testing.AllocsPerRun(1, func() { pyvalue.AppendRepr(nil, value, 100) })
		if visits > 200 || allocs > 1000 {
			t.Errorf("%T: %d visits, %v allocations", value, visits, allocs)
		}
	}
}

func TestFloatsHaveTheShortestDigits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		f := float64(random.Int64()>>random.IntN(63)) / math.Pow10(random.IntN(12))
		if random.IntN(4) == 0 {
			f = -math.Nextafter(f, 0)
		}
		want := strconv.FormatFloat(f, 'f', -1, 64)
		if size := math.Abs(f); size >= 1e16 || size < 1e-4 && size != 0 {
			want = strconv.FormatFloat(f, 'e', -1, 64)
		} else if !strings.Contains(want, ".") {
			want += ".0"
		}
		if got := string(pyvalue.AppendFloat(nil, f)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestTimeText(t *testing.T) {
	for want, value := range map[string]time.Time{
		"0001-01-01T00:00:00+00:00":           {},
		"2027-01-02T03:04:05+00:00":           moment.Add(-5001),
		"2027-01-02T03:04:05.500000+00:00":    moment.Add(500*time.Millisecond - 6000),
		"2027-01-01T23:34:05.000006-03:30":    moment.In(time.FixedZone("", -12600)),
		"2027-01-02T03:23:37.000006+00:19:32": moment.In(time.FixedZone("", 1172)),
	} {
		if got := string(pyvalue.AppendTime(nil, value)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if back, err := pyvalue.ParseTime(want); err != nil || !back.Equal(value.Truncate(time.Microsecond)) {
			t.Errorf("%s was read as %v, %v", want, back, err)
		}
	}
}
