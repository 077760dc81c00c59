package python

import (
	"github.com/sonde-tools/sonde/python/internal/cpython"
	"github.com/sonde-tools/sonde/stack"
)

// scopeOf offers a call's variables. unmoved, if it is not nil, tells whether the call's task has stood still.
func scopeOf(view *cpython.View, c *call, unmoved func() bool) *stack.Scope {
	return stack.NewScope(nil, func(v *stack.Values) {
		r := view.With(v.Memory)
		locals := r.Locals(c.Code)
		// Another function's values under this one's names could give a secret away.
		if !r.StillHas(c.Frame) || r.Err != nil {
			v.Frame.Scope.Note = "the call returned before its variables could be read"
			return
		}
		for _, local := range locals {
			variable := stack.Var{Name: local.Name, Argument: local.Argument}
			value := r.ValueOf(c.Frame, local)
			if value == 0 && r.Err == nil {
				continue // it is not bound
			}
			if class, text := r.TypeOf(value).Name, r.Describe(v, value); r.Err == nil {
				variable.Type, variable.Value = class, text
			} else {
				variable.Note, r.Err = "unreadable: "+r.Err.Error(), nil
			}
			v.Add(variable)
		}
		if unmoved != nil && unmoved() {
			v.Unmoved()
		}
	})
}
