package mainjob

import (
	"fmt"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/celery-headroom/headroom/celery"
	"github.com/celery-headroom/headroom/integration/rig"
)

var (
	someTime = time.Date(2027, time.January, 2, 3, 4, 5, 6000, time.FixedZone("", 8*3600))
	someUUID = uuid.MustParse("0b5e1c9a-7d3f-4e21-9a55-3c1f2b8d6e70")
)

// headerValues has first what Python reads wrongly when plain amqp091-go writes it.
var headerValues = []struct {
	value  any
	python string
}{
	{5_000_000_000, "5000000000"},
	{int64(-1), "-1"},
	{int16(300), "300"},
	{int16(128), "128"},
	{int8(-1), "-1"},
	{uint8(200), "200"},
	{float32(0.1), "0.1"},
	{someTime, "'2027-01-02T03:04:05.000006+08:00'"},

	{int32(math.MinInt32), "-2147483648"},
	{int64(math.MaxInt64), "9223372036854775807"},
	{2.0, "2.0"},
	{true, "True"},
	{nil, "None"},
	{"", "''"},
	{"é 中 🚀", "'é 中 🚀'"},
	{someUUID, "'0b5e1c9a-7d3f-4e21-9a55-3c1f2b8d6e70'"},
	{[]string{"a", "b"}, "['a', 'b']"},
	{map[string]any{"list": []int{-1, 1 << 40}, "none": nil}, "{'list': [-1, 1099511627776], 'none': None}"},
	{line{"a", -7, 3}, "{'price': 3.0, 'quantity': -7, 'sku': 'a'}"},

	{math.NaN(), "nan"},
	{math.Inf(1), "inf"},
	{[]float64{math.Inf(-1)}, "[-inf]"},
	{int64(math.MinInt32) - 1, "-2147483649"},
	{uint64(math.MaxUint64), "18446744073709551615"},

	{[]byte{0xff, 0}, `b'\xff\x00'`},
	{[]byte("text"), "b'text'"},
	{[]byte{}, "b''"},
}

// A task sees the same value, whether it came in the table or in the body.
func TestHeaderValuesArriveUnchanged(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		padding := text(defaultFrame)
		for _, serializer := range serializers {
			t.Run(serializer, func(t *testing.T) {
				client := clientFor(t, site, celery.Config{Serializer: serializer})
				var movable []any
				wantMovable := ""
				for _, row := range headerValues {
					result := send(t, client, headerTask(map[string]any{"value": row.value}))
					wantEqual(t, fmt.Sprintf("%T", row.value), resultOf[map[string]string](t, site, result.ID)["value"], row.python)

					// Celery 5.2 needs the plug-in for bytes in a JSON body.
					if _, binary := row.value.([]byte); !binary || serializer != "json" || pair.Celery != rig.Celery52 {
						movable, wantMovable = append(movable, row.value), wantMovable+row.python+", "
					}
				}
				result := send(t, client, headerTask(map[string]any{"values": append(movable, padding)}))
				wantMoved(t, result, "values")
				wantEqual(t, "the moved values", resultOf[map[string]string](t, site, result.ID)["values"], "["+wantMovable+described(padding)+"]")
			})
		}
		wantNoBrokerError(t, site.Vhost)
	})
}

func TestHeaderIntegerPast64BitsArrives(t *testing.T) {
	eachPair(t, func(t *testing.T, pair rig.Pair) {
		site := stockSite(t, pair)
		value := new(big.Int).Lsh(big.NewInt(-1), 70)
		for _, serializer := range []string{"json", "pickle"} {
			result := send(t, clientFor(t, site, celery.Config{Serializer: serializer}), headerTask(map[string]any{"value": value}))
			wantEqual(t, serializer, resultOf[map[string]string](t, site, result.ID)["value"], value.String())
		}
	})
}
