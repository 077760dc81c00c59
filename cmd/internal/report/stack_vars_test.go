package report

import (
	"bufio"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func TestVarsShowHowAGroupDiffers(t *testing.T) {
	d := new(stack.Dump)
	for i, file := range []string{"a", "b", "b", "\x1b[2J"} {
		thread := &stack.Thread{ID: stack.ID(strconv.Itoa(10 + i)), Thread: process.Thread{TID: 10 + i}}
		thread.Frames = []stack.Frame{{Function: "serve", Scope: &stack.Scope{Vars: []stack.Var{
			{Name: "file", Value: file, Argument: true},
			{Name: "port", Type: "int", Value: "80", Note: stack.MayHaveChanged},
			{Name: "gone", Note: stack.OptimizedAway},
		}}}}
		for depth := range 5 {
			thread.Frames = append(thread.Frames, stack.Frame{Function: "descend", Scope: &stack.Scope{Vars: []stack.Var{{Name: "depth", Value: strconv.Itoa(depth)}}}})
		}
		d.Threads = append(d.Threads, thread)
	}
	var text strings.Builder
	p := &stackPrinter{Writer: bufio.NewWriter(&text)}
	groups := p.groupThreads(d.Threads)
	p.frames(groups[0])
	p.Flush()
	want := `  #0   serve
         arg file = b  (in 2 threads)
                  | a  (in thread 10)
                  | ` + Safe("\x1b[2J") + `  (in thread 13)
         var port = 80  (may have changed since the stack was read)
         var gone = <optimized away>
  #1   descend  × 5
         var depth = 0  (in 4 calls)
                   | 1  (in 4 calls)
                   | 2  (in 4 calls)
                   | … 2 other values
`
	if len(groups) != 1 || text.String() != want {
		t.Errorf("%d groups, the first with\n%s", len(groups), &text)
	}
	encoded := threadsJSON(d.Threads)[0]
	const vars = `"vars":[{"name":"file","value":"a","argument":true},{"name":"port","type":"int","value":"80","note":"` + stack.MayHaveChanged + `"},{"name":"gone","note":"optimized away"}]`
	if !json.Valid(encoded) || !strings.Contains(string(encoded), vars) {
		t.Errorf("got %s", encoded)
	}
}
