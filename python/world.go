// Package python is the world of CPython 3.8 to 3.15. It puts Python's frames among
// the native ones, and reports the GIL, locks, asyncio tasks and greenlets.
// Package sonde has it in its table of worlds.
package python

import (
	"path"
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
	"github.com/sonde-tools/sonde/world"
)

// World is CPython, by itself or embedded in another program.
var World = world.World{
	Name:     name,
	Detect:   func(target *process.Target) bool { return len(cpython.Modules(target)) > 0 },
	Version:  version,
	Runtime:  func(target *process.Target, _ *world.Options) stack.Runtime { return &runtime{target: target} },
	Plumbing: isPlumbing,
}

const name = "python"

func version(target *process.Target) string {
	py, err := cpython.Find(target)
	if err != nil {
		return ""
	}
	return py.FullVersion()
}

// machinery is the interpreter as a library, and its functions where it is linked into another program.
var machinery = world.Machinery{Runtime: "native", Libraries: []string{"libpython3"}, Functions: []string{"_Py", "PyEval_", "PyObject_", "PyRun_"}}

func isPlumbing(f *stack.Frame) bool {
	if f.Runtime != "native" || f.Module == nil {
		return false
	}
	dir, file := path.Split(f.Module.Path)
	return isPythonAndVersion(file) || strings.HasSuffix(dir, "/lib-dynload/") || machinery.Has(f)
}

// isRelay knows the functions by which the interpreter makes any call.
func isRelay(function string) bool {
	for _, prefix := range []string{"_PyEval_Eval", "_PyEval_Vector", "PyObject_Call", "_PyObject_Call", "_PyObject_MakeTp", "cfunction_", "call_function", "do_call", "function_code_"} {
		if strings.HasPrefix(function, prefix) {
			return true
		}
	}
	return strings.Contains(function, "ectorcall") || strings.Contains(function, "_StackRef")
}

// isPythonAndVersion knows the names of the interpreter and its library's folder, such as "python3.13t".
func isPythonAndVersion(name string) bool {
	return strings.TrimRight(strings.TrimPrefix(name, "platform-"), "0123456789.td") == "python"
}

// inStandardLibrary returns a file's path within the standard library, or "".
func inStandardLibrary(file string) string {
	if frozen, ok := strings.CutPrefix(file, "<frozen "); ok {
		return strings.ReplaceAll(strings.TrimSuffix(frozen, ">"), ".", "/") + ".py"
	}
	at := strings.LastIndex(file, "/python3.")
	if at < 0 {
		return ""
	}
	dir, rest, _ := strings.Cut(file[at+1:], "/")
	if !isPythonAndVersion(dir) || strings.Contains(rest, "-packages/") {
		return ""
	}
	return rest
}

// isMachinery reports whether a Python file only starts, schedules or synchronises the program's own code.
func isMachinery(file string) bool {
	switch top, _, _ := strings.Cut(inStandardLibrary(file), "/"); top {
	case "threading.py", "queue.py", "selectors.py", "runpy.py", "asyncio", "concurrent", "importlib", "logging":
		return true
	}
	return strings.Contains(file, "-packages/gevent/")
}
