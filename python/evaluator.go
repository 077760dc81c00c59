package python

import (
	"strings"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const evaluatorName = "_PyEval_EvalFrameDefault"

// An evaluator is the native function that runs bytecode.
type evaluator struct {
	module *process.Module
}

func findEvaluator(module *process.Module) *evaluator { return &evaluator{module} }

// runs reports whether a machine frame is the evaluator's.
func (e *evaluator) runs(f *stack.Frame) bool {
	return f.Module == e.module && strings.HasPrefix(f.Function, evaluatorName)
}
