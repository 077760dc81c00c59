// Package vm reads V8's structures out of a process: its builtins, and the
// functions, scripts and compiled code on its heap. Package walk, the next
// layer, finds frames with them.
//
// The heap is read while the program runs and its collector moves things. So
// every object's type is checked before use, and what is remembered of one is
// checked against the heap each time that it is used again.
package vm

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
)

// A VM is the V8 of one process, with all its isolates. It is safe for concurrent use.
type VM struct {
	Layout
	target   *process.Target
	Module   *process.Module
	file     *elf.File
	builtins builtins

	bytecodeSizes func() bytecodeSizes

	sharedMap atomic.Uint64 // the map of the last SharedFunctionInfo that was read
	scripts   memo[scriptID, *lines]
	embedded  memo[run, []int32] // the line ends of Node's own scripts, which its isolates share
	bytecodes memo[Value, *Bytecode]
	codes     memo[codeID, *Code]
}

// Find returns the module that has V8, or nil.
func Find(target *process.Target) *process.Module {
	const smallest = 16 << 20 // of a program with V8 in it
	var program *process.Module
	for _, m := range target.Modules() {
		if strings.HasPrefix(path.Base(m.Path), "libnode.so") {
			return m
		}
		if m.Path == target.Exe && m.Size() >= smallest {
			program = m
		}
	}
	if program == nil {
		return nil
	}
	// The name tells nothing: forks and single executable applications have their own.
	if file, err := modulefile.Of(program); err == nil {
		for name := range exportedInts(file) {
			if bytes.HasPrefix(name, []byte(constantPrefix)) {
				return program
			}
		}
	}
	return nil
}

// NodeVersion returns the version of Node.js, such as "22.22.3", or "".
func NodeVersion(target *process.Target) string {
	module := Find(target)
	if module == nil {
		return ""
	}
	metadata, found := module.Lookup("_ZN4node11per_process8metadataE") // starts with process.versions.node, a std::string
	if !found {
		return ""
	}
	r := process.Reader{Memory: target.NewSparseCache()}
	return r.CString(r.Pointer(metadata), 32)
}

// ErrNotRunning is the error of Open before V8 has made its first isolate.
var ErrNotRunning = errors.New("V8 has not started yet, or has shut down")

// Open reads what the module says of its V8.
func Open(target *process.Target, module *process.Module) (*VM, error) {
	if module == nil {
		return nil, errors.New("V8 is no longer loaded")
	}
	file, err := modulefile.Of(module)
	if err != nil {
		return nil, fmt.Errorf("V8's description of itself is in %s, which cannot be read", module.Path)
	}
	vm := &VM{target: target, Module: module, file: file}
	if err := vm.bind(readConstants(file)); err != nil {
		return nil, err
	}
	if err := vm.findBuiltins(); err != nil {
		return nil, err
	}
	vm.bytecodeSizes = sync.OnceValue(vm.findBytecodeSizes)
	return vm, nil
}

// A memo remembers what was costly to read. It starts afresh when it is full.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[key]
}

func (m *memo[K, V]) put(key K, value V) {
	const most = 1 << 15
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil || len(m.values) >= most {
		m.values = map[K]V{}
	}
	m.values[key] = value
}
