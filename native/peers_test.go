//go:build linux

package native_test

import (
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/stack"
)

// agreeWithEUStack checks that every thread has the PCs that eu-stack finds.
func agreeWithEUStack(t *testing.T, d *stack.Dump, args ...string) {
	t.Helper()
	out, _ := exec.Command(testbed.Need(t, "eu-stack"), append(args, "-q", "-n", "0")...).Output()
	theirs := map[int][]uint64{}
	tid := 0
	for line := range strings.Lines(string(out)) {
		var number int
		var pc uint64
		if _, err := fmt.Sscanf(line, "#%d %v", &number, &pc); err == nil {
			theirs[tid] = append(theirs[tid], pc)
		} else {
			_, _ = fmt.Sscanf(line, "TID %d:", &tid)
		}
	}
	for _, thread := range d.Threads {
		var ours []uint64
		for _, f := range thread.Frames {
			if !f.Inlined && f.Runtime != "python" {
				ours = append(ours, uint64(f.PC.Addr()))
			}
		}
		if !slices.Equal(ours, theirs[thread.TID]) {
			t.Errorf("thread %d (%s):\n   sonde %x\neu-stack %x", thread.TID, chain(thread), ours, theirs[thread.TID])
		}
	}
}

// The frames that gdb infers from tail calls are not on the stack, and are left out.
const gdbScript = `
import gdb
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frame = gdb.newest_frame()
    while frame:
        where = frame.find_sal()
        if frame.type() != gdb.TAILCALL_FRAME:
            print("frame", thread.ptid[1], "%#x" % frame.pc(), frame.type() == gdb.INLINE_FRAME,
                  where.symtab.filename if where.symtab else "", where.line, frame.name() or "", sep="\t")
        frame = frame.older()
`

// agreeWithGDB checks that every thread has the PCs, inlined calls and lines
// that gdb finds, and in the program's own code the same names.
func agreeWithGDB(t *testing.T, d *stack.Dump, args ...string) {
	t.Helper()
	script := testbed.Write(t, t.TempDir(), "frames.py", gdbScript)
	out := testbed.Run(t, "gdb", append([]string{"-nx", "-batch", "-iex", "set debuginfod enabled off",
		"-iex", "set backtrace past-main on", "-iex", "set backtrace past-entry on", "-x", script}, args...)...)
	theirs := map[int][][]string{}
	for line := range strings.Lines(out) {
		if fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t"); fields[0] == "frame" {
			tid, _ := strconv.Atoi(fields[1])
			theirs[tid] = append(theirs[tid], fields[2:])
		}
	}
	for _, thread := range d.Threads {
		if len(theirs[thread.TID]) != len(thread.Frames) {
			t.Errorf("thread %d has %s, but gdb finds %q", thread.TID, chain(thread), theirs[thread.TID])
			continue
		}
		for i, f := range thread.Frames {
			pc, inlined, file, line, name := theirs[thread.TID][i][0], theirs[thread.TID][i][1], theirs[thread.TID][i][2], theirs[thread.TID][i][3], theirs[thread.TID][i][4]
			where := path.Base(file) + ":" + line
			if line == "0" {
				where = ""
			}
			ownCode := strings.HasPrefix(file, testbed.Workload(t))
			if f.PC.Addr().String() != pc || f.Inlined != (inlined == "True") || position(f) != where || ownCode && !strings.HasPrefix(f.Function, name) {
				t.Errorf("thread %d, frame %d: sonde has %v %s %s, gdb %q", thread.TID, i, f.PC.Addr(), f.Function, position(f), theirs[thread.TID][i])
			}
		}
	}
}
