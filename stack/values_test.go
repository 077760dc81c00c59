package stack

import (
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestValuesAreBoundedAndMasked(t *testing.T) {
	v := &Values{secretNames: new(sync.Map)}
	var cycle func(int) string
	cycle = func(int) string { return v.List("[", "]", 1, cycle) }
	long := v.Quote(strings.Repeat("é", 150), false)
	padding := strings.Repeat("x", 180)
	for _, c := range [][2]string{
		{cycle(0), "[[[…]]]"},
		{v.List("[", "]", 1<<30, strconv.Itoa), "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, … 1073741808 more]"},
		{v.List("[", "]", 9, func(int) string { return long }), "[" + long + ", " + long + ", … 7 more]"},
		{long, `"` + strings.Repeat("é", 100) + `"…`},
		{v.Quote("\xff\x1b\u202e", true), `"\xff\x1b\u202e"…`},
		// The password is cut off from the @ that shows it to be one.
		{v.Quote(padding+" db://u:hunter2hunter2hunter2@host", false), `"` + padding + ` db://****@host"`},
		{v.Field("apiKey", "1") + v.Field("keystore", "1"), "apiKey = ****keystore = 1"},
		{v.Float(1e15, 64) + v.Float(float64(float32(0.1)), 32), "10000000000000000.1"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
