package ptrace

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestMessagesSurviveTheWire(t *testing.T) {
	sent := order{
		op: opCall, first: true, patience: -1, addr: 1 << 63, path: "p", tids: []int{1, 2},
		edits: []Edit{{TID: 3, Data: []byte{4}}}, calls: []Call{{Number: 9, Args: [6]uint64{5: 6}, String: "s", Opens: true}},
	}
	frame := appendFrame(nil, &sent)
	var got order
	if _, whole := cutFrame(frame[:len(frame)-1], &got); whole {
		t.Error("part of a frame was taken for all of it")
	}
	if rest, _ := cutFrame(append(frame, 7), &got); !reflect.DeepEqual(got, sent) || !bytes.Equal(rest, []byte{7}) {
		t.Errorf("got %+v, and then %v", got, rest)
	}
	var a answer
	cutFrame(appendFrame(nil, &answer{err: fmt.Errorf("so: %w", ErrLapsed)}), &a)
	if !errors.Is(a.err, ErrLapsed) || errors.Is(a.err, ErrGone) || a.err.Error() != "so: "+ErrLapsed.Error() {
		t.Errorf("the error is %v", a.err)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(appendFrame(nil, &answer{threads: []Thread{{TID: 1}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range []coder{new(order), new(answer)} {
			if rest, _ := cutFrame(data, m); !bytes.HasSuffix(data, rest) {
				t.Errorf("the rest is %q", rest)
			}
		}
	})
}

func TestGuardIsZeroedWhenSondeHasGone(t *testing.T) {
	target := testbed.Launch(t, exec.Command(testbed.Need(t, "cat")))
	path := testbed.Write(t, t.TempDir(), "counters", "ab12345678cd")
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var helper Helper
	if err := helper.Start(target.PID); err != nil {
		t.Fatal(err)
	}
	helper.Guard(file, 2)
	if now := string(testbed.Read(t, path)); now != "ab12345678cd" {
		t.Errorf("while sonde is there the file holds %q", now)
	}
	helper.Close()
	testbed.Eventually(t, "it is zeroed", func() bool { return string(testbed.Read(t, path)) == "ab\x00\x00\x00\x00\x00\x00\x00\x00cd" })
}

func TestAStopIsNoExit(t *testing.T) {
	const exited, killed, dumped, trapped = 1, 2, 3, 4
	for e, want := range map[event]bool{
		{pid: 2, code: exited, status: 127}: true, {pid: 2, code: killed, status: 9}: true, {pid: 2, code: dumped, status: 11}: true,
		{pid: 2, code: trapped, status: 5}: false, {}: false,
		{pid: 2, code: killed, status: 127}: false, // as gVisor has it
	} {
		if e.exited() != want {
			t.Errorf("code %d with status %d: want %v", e.code, e.status, want)
		}
	}
}
