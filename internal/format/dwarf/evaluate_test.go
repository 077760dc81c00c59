package dwarf

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// flatFrame has each register hold 0x1000 times its number, and each address hold itself plus one.
type flatFrame struct{}

func (flatFrame) Register(column uint16) (uint64, error) { return uint64(column) << 12, nil }

func (flatFrame) Load(addr uint64, _ int) (uint64, error) {
	if addr == 0 {
		return 0, errors.New("unreadable")
	}
	return addr + 1, nil
}

func TestEvaluate(t *testing.T) {
	for expression, want := range map[string]string{
		"\x77\x08\x80\x0b\x3f\x1a\x3b\x2a\x33\x24\x22": "0x7010", // a PLT entry after its push
		"\x77\x08\x80\x06\x3f\x1a\x3b\x2a\x33\x24\x22": "0x7008", // and before it
		"\x76\x78\x06":         "0x5ff9", // a realigned frame
		"\x31\x32\x16\x1c":     "0x1",    // swap
		"\x31\x32\x33\x17\x1c": "0xffffffffffffffff",
		"\x30\x06":             "unreadable",
		"\x31\x30\x1b":         "division by zero",
		"\x22":                 "stack is empty",
		"\x2f\xfd\xff":         "more than 1000 steps",
	} {
		value, err := Evaluate([]byte(expression), flatFrame{})
		if got := fmt.Sprintf("%#x", value); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%x: got %s, %v; want %s", expression, got, err, want)
		}
	}
}
