//go:build linux

package golang_test

import (
	"fmt"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/internal/testbed/varstest"
	"github.com/sonde-tools/sonde/stack"
)

const knownVars = `
	main.handle: extra = int(1002)
	main.handle: r = 0x... → {ID = 2, Path = "/index.html", Password = ****}
	main.handle: user = "user-2"
	main.handle: sizes = [1, 2, 2]
	main.handle: err = *errors.errorString("boom")
	main.worker: id = 1
	main.kinds: body = "a\x00b"
	main.kinds: table = 0x... (length 2)
	main.kinds: wrapped = *fmt.wrapError("saving: file already closed")
	main.kinds: opening = *io/fs.PathError(0x... → {Op = "open", Path = "/x", Err = *errors.errorString("file does not exist")})
	main.kinds: none = nil
	main.kinds: value = main.request({ID = 7, Path = "/y", Password = ****})
	main.kinds: then = 0x... (main.park)
	main.kinds: ratio = 0.25
	main.forgets: text = "dead-true" (no longer in use, ...)`

func TestVars(t *testing.T) {
	for _, flag := range []string{"-gcflags=-N -l", "-buildmode=exe", "-buildmode=pie"} {
		t.Run(flag, func(t *testing.T) {
			exe := filepath.Join(t.TempDir(), "vars")
			build := exec.Command("go", "build", "-o", exe, flag, ".")
			build.Dir = testbed.Workload(t, "go", "vars")
			testbed.Output(t, build)
			p := launch(t, exe)
			p.Await("ready")
			settled(t, p)
			varstest.Want(t, varstest.Dump(t, p.Arg(), stack.VarOptions{SkipPlumbing: true}), knownVars)
			if flag != "-buildmode=pie" {
				core := p.Crash(syscall.SIGABRT)
				varsAgreeWithDelve(t, varstest.Dump(t, core, stack.VarOptions{ShowSecrets: true}), exe, core)
			}
		})
	}
}

// A delveVar is a variable in Delve's API.
type delveVar struct {
	Name, Type, Value, Unreadable string
	Kind                          reflect.Kind
	Addr, Base                    uint64
	Len                           int
	Children                      []delveVar
}

// pattern matches sonde's words for the same value, which may leave parts out.
func (v *delveVar) pattern() string {
	list := func(opening, closing string, named bool) string {
		var parts string
		for i, child := range slices.Backward(v.Children) {
			name, comma := "", ""
			if named {
				name = regexp.QuoteMeta(child.Name) + " = "
			}
			if i > 0 {
				comma = ", "
			}
			parts = comma + `(…( \d+ more)?|` + name + child.pattern() + parts + ")"
		}
		if len(v.Children) < v.Len {
			parts += ".*"
		}
		return opening + parts + closing
	}
	text := regexp.QuoteMeta(v.Value)
	switch {
	case v.Unreadable != "":
		text = ".*"
	case v.Kind == reflect.String && len(v.Value) < v.Len:
		text = `".*"…?`
	case v.Kind == reflect.String:
		text = regexp.QuoteMeta(strconv.Quote(v.Value))
	case v.Kind == reflect.Slice && v.Base == 0:
		text = "nil"
	case (v.Kind == reflect.Slice || v.Kind == reflect.Array) && strings.HasSuffix(v.Type, "]uint8"):
		var data []byte
		for _, child := range v.Children {
			n, _ := strconv.Atoi(child.Value)
			data = append(data, byte(n))
		}
		if text = regexp.QuoteMeta(strconv.Quote(string(data))); len(data) < v.Len || v.Kind == reflect.Array {
			text = `".*"…?`
		}
	case v.Kind == reflect.Slice || v.Kind == reflect.Array:
		text = list(`\[`, `\]`, false)
	case v.Kind == reflect.Struct:
		text = list(`\{`, `\}`, true)
	case v.Kind == reflect.Map:
		text = fmt.Sprintf(`nil|0x\w+ \(length %d\)`, v.Len)
	case v.Kind == reflect.Chan:
		text = fmt.Sprintf(`nil|%#x \(length \d+\)`, v.Base)
	case v.Kind == reflect.Func:
		text = `nil|0x\w+ \(` + text + `\)`
	case len(v.Children) == 0: // a number, which Delve may give as "Second (1000000000)"
		text = regexp.QuoteMeta(strings.TrimSuffix(v.Value[strings.LastIndex(v.Value, "(")+1:], ")"))
	case v.Children[0].Addr == 0 && v.Children[0].Value == "" && len(v.Children[0].Children) == 0:
		text = "nil"
	case v.Kind == reflect.Interface:
		data := v.Children[0]
		if text = data.pattern(); data.Kind == reflect.Pointer && len(data.Children[0].Children) > 0 {
			text += "|" + data.Children[0].Children[0].pattern() // an error's message
		}
		text = regexp.QuoteMeta(data.Type) + `\((` + text + `)\)`
	case v.Kind == reflect.UnsafePointer:
		text = fmt.Sprintf("%#x", v.Children[0].Addr)
	default:
		text = fmt.Sprintf("%#x( → %s)?", v.Children[0].Addr, v.Children[0].pattern())
	}
	return "(<[^<>]*>|" + text + ")"
}

// varsAgreeWithDelve checks that in parked goroutines every value equals Delve's, and that at least 95% of Delve's are there.
func varsAgreeWithDelve(t *testing.T, d *stack.Dump, exe, core string) {
	socket := filepath.Join(t.TempDir(), "s")
	dlv := filepath.Join(testbed.Toolchain(t, "delve"), "bin", "dlv")
	cmd := exec.Command(dlv, "core", "--headless", "--check-go-version=false", "--listen=unix:"+socket, exe, core)
	testbed.Launch(t, cmd).Await("API server listening")
	client, err := jsonrpc.Dial("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	theirs, equal := 0, 0
	for _, thread := range d.Threads {
		if thread.Task == nil || thread.TID != 0 {
			continue
		}
		for i, vars := range delveFrames(t, client, thread.Task.ID) {
			f := thread.Frames[min(i, len(thread.Frames)-1)]
			for _, v := range vars {
				at := slices.IndexFunc(f.Vars(), func(ours stack.Var) bool { return ours.Name == v.Name })
				twice := slices.ContainsFunc(f.Vars()[at+1:], func(ours stack.Var) bool { return ours.Name == v.Name })
				// Delve takes a register that a call has overwritten for the variable.
				if v.Unreadable != "" || strings.ContainsAny(v.Name[:1], "~.") || twice || at >= 0 && f.Vars()[at].Note == "its register was not saved" {
					continue
				}
				switch theirs++; {
				case at < 0 || f.Vars()[at].Value == "":
					t.Logf("%s lacks %s", f.Function, v.Name)
				case regexp.MustCompile("^" + v.pattern() + "$").MatchString(f.Vars()[at].Value):
					equal++
				default:
					t.Errorf("%s: %s is %.300s, and by Delve %.300s", f.Function, v.Name, f.Vars()[at].Value, v.pattern())
				}
			}
		}
	}
	if t.Logf("%d of Delve's %d values are equal", equal, theirs); theirs == 0 || 100*equal < 95*theirs {
		t.Fail()
	}
}

func delveFrames(t *testing.T, client *rpc.Client, goroutine uint64) (frames [][]delveVar) {
	var reply struct {
		Locations []struct{ Arguments, Locals []delveVar }
	}
	load := map[string]any{"FollowPointers": true, "MaxVariableRecurse": 2, "MaxStringLen": 200, "MaxArrayValues": 16, "MaxStructFields": 16}
	if err := client.Call("RPCServer.Stacktrace", map[string]any{"Id": goroutine, "Depth": 50, "Cfg": load}, &reply); err != nil {
		t.Fatal(err)
	}
	for _, l := range reply.Locations {
		frames = append(frames, slices.Concat(l.Arguments, l.Locals))
	}
	return frames
}
