package procfs

import (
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

func FuzzField(f *testing.F) {
	f.Add(status, "NSpid")
	f.Fuzz(func(t *testing.T, text, name string) {
		Number([]byte(text), name, 10)
		if value := Field([]byte(text), name); strings.Contains(value, "\n") || !strings.Contains(text, value) {
			t.Errorf("%q is not within a line of %q", value, text)
		}
	})
}
