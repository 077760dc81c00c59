package python

import (
	"strings"
	"sync"

	"github.com/sonde-tools/sonde/internal/format/cfi"
	"github.com/sonde-tools/sonde/internal/modulefile"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const evaluatorName = "_PyEval_EvalFrameDefault"

// An evaluator is the native function that runs bytecode.
//
// The compiler moves its rare paths far away, where a stripped file has no name for them. But
// their unwind entry starts with the evaluator's whole frame in place, as no function's does.
type evaluator struct {
	module *process.Module
	// table and frameSize are set if the unnamed parts are to be looked for.
	table     *cfi.Table
	frameSize int64
	unnamed   sync.Map // whether each PC is in one
}

func findEvaluator(module *process.Module, withUnnamedParts bool) *evaluator {
	e := &evaluator{module: module}
	file, err := modulefile.Of(module)
	if !withUnnamedParts || err != nil {
		return e
	}
	start, _ := module.Lookup(evaluatorName)
	table := cfi.Loaded(file)
	if fde, found, _ := table.Find(module.FileAddr(start)); found {
		const frameRecord = 16 // all that the rule gives of a function that has a frame pointer
		if row, err := cfi.RowAt(&fde, (fde.Start+fde.End)/2); err == nil && row.CFA.Offset > frameRecord {
			e.table, e.frameSize = table, row.CFA.Offset
		}
	}
	return e
}

// runs reports whether a machine frame is the evaluator's.
func (e *evaluator) runs(f *stack.Frame) bool {
	if f.Module != e.module || f.Function != "" || e.table == nil {
		return f.Module == e.module && strings.HasPrefix(f.Function, evaluatorName)
	}
	is, known := e.unnamed.Load(f.PC)
	if !known {
		is = false
		if fde, found, _ := e.table.Find(e.module.FileAddr(f.PC.Lookup())); found {
			row, err := cfi.RowAt(&fde, fde.Start)
			is = err == nil && row.CFA.Offset == e.frameSize
		}
		e.unnamed.Store(f.PC, is)
	}
	return is == true
}
