package dwarf

import (
	"bytes"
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

// flatCall is a flatFrame in which register 3 is unknown.
type flatCall struct{ flatFrame }

func (c flatCall) Register(number uint16) (uint64, error) {
	if number == 3 {
		return 0, errors.New("unknown")
	}
	return c.flatFrame.Register(number)
}

func (flatCall) Vector(uint16) []byte                  { return nil }
func (flatCall) Bytes(_ uint64, n int) ([]byte, error) { return bytes.Repeat([]byte{0xee}, n), nil }
func (flatCall) Bias() uint64                          { return 0x100 }
func (flatCall) CFA() (uint64, error)                  { return 0x500, nil }
func (flatCall) CheckBase(uint64) error                { return nil }
func (flatCall) Caller() (Activation, *Site)           { return nil, nil }
func (flatCall) EntryValues() *EntryValues             { return new(EntryValues) }
func (flatCall) Functions(string) []uint64             { return nil }

// FuzzLocate takes any bytes for a location, in a unit that has int8 at 13 and float at 16.
func FuzzLocate(f *testing.F) {
	sections := map[string]*Section{
		".debug_abbrev": Bytes([]byte("\x01\x11\x01\x00\x00" + "\x02\x24\x00\x0b\x0b\x3e\x0b\x00\x00\x00")),
		".debug_info":   Bytes([]byte("\x10\x00\x00\x00\x05\x00\x01\x08\x00\x00\x00\x00" + "\x01\x02\x01\x05\x02\x04\x04\x00")),
	}
	u, err := New(Config{Sections: func(name string) *Section { return sections[name] }}).unitAt(0)
	if err != nil {
		f.Fatal(err)
	}
	locate := func(expression, base []byte) string {
		site := Site{frameBase: Location{unit: u, expression: base}}
		s, err := site.Locate(&Local{location: Location{unit: u, expression: expression}}, flatCall{})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprintf("%x %x %v", s.Addr, s.Bytes, s.Holes)
	}
	for expression, want := range map[string]string{
		"\x91\x78":                             "4f8  []",
		"\x03\x10\x00\x00\x00\x00\x00\x00\x00": "110  []",
		"\x53":                                 "unknown",
		"\xa3\x01\x55\x9f":                     "optimized away",
		"\x51\x93\x02\x93\x01\x31\x93\x01":     "0 001000ee [{16 24 optimized away}]",
		"\x73\x00\x08\x93\x22\x9f\x93\x01\x35\x9f\x93\x01": "0 0005 [{0 8 unknown}]", // an operand that looks like a piece
		"\x3f\x9f\x9d\x03\x01\x32\x9f\x9d\x05\x00":         "0 17 []",                // bit pieces
		"\x08\xfe\xa8\x0d\xa8\x00\x9f":                     "0 feffffffffffffff []",  // a sign extension
		"\x33\xa8\x10\x32\xa8\x10\x1b\x9f":                 "0 0000c03f00000000 []",  // 3.0 / 2.0
	} {
		if got := locate([]byte(expression), []byte{opCFA}); got != want {
			f.Errorf("%x: got %s, want %s", expression, got, want)
		}
		f.Add([]byte(expression), []byte("\x91\x00"))
	}
	f.Fuzz(func(_ *testing.T, expression, base []byte) {
		locate(expression, base)
		_, _ = Evaluate(expression, flatFrame{})
	})
}
