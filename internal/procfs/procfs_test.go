package procfs

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

const status = "Name:\tState: x\nState:\tS (sleeping)\nNSpid:\t4121\t7\nSigCgt:\t0a00\nnonvoluntary_ctxt_switches:\t3\nvoluntary_ctxt_switches:\t9"

func TestFields(t *testing.T) {
	text := []byte(status)
	for name, want := range map[string]string{"Name": "State: x", "State": "S (sleeping)", "voluntary_ctxt_switches": "9", "pid": ""} {
		if got := Field(text, name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	if got := Words(text, "NSpid"); !slices.Equal(got, []string{"4121", "7"}) {
		t.Errorf("got %q", got)
	}
	got := []uint64{Number(text, "NSpid", 10), Number(text, "SigCgt", 16), Number(text, "State", 10), Number(text, "pid", 10)}
	if want := []uint64{7, 0xa00, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

const stat = "41 (a) R (b\n) D 7 41 41 0 -1 4194304 1 0 0 0 12 3 0 0 20 0 5 0 99 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 17 6 1"

func TestStat(t *testing.T) {
	want := Stat{Name: []byte("a) R (b\n"), State: 'D', Parent: 7, Threads: 5, Flags: 4194304, User: 12, System: 3, Processor: 6, RealTime: true}
	if got, ok := ParseStat([]byte(stat)); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	if got, ok := ParseStat([]byte(stat[:30])); ok || got.State != 0 {
		t.Errorf("part of a file gives %+v", got)
	}
}

func FuzzField(f *testing.F) {
	f.Add(status, "NSpid")
	f.Add(stat, "")
	f.Fuzz(func(t *testing.T, text, name string) {
		Number([]byte(text), name, 10)
		ParseStat([]byte(text))
		if value := Field([]byte(text), name); strings.Contains(value, "\n") || !strings.Contains(text, value) {
			t.Errorf("%q is not within a line of %q", value, text)
		}
	})
}
