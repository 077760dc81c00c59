package dwarf

import (
	"cmp"
	"fmt"
)

// A Function is a function that has code of its own.
type Function struct {
	Names
	Ranges []Range // more than one if it has a cold part
	entry  entry
}

// A Variable is a parameter or a local variable.
type Variable struct {
	Name string
	// Scope names the inlined function that the variable belongs to. It is
	// empty for the function's own variables.
	Scope     string
	Locations []Location // none if it was optimised out
}

// FrameBase is the name of the variable that stands for a function's frame
// base, which the locations of the others may count from.
const FrameBase = "(frame base)"

// A Location says where a variable is within a range of addresses. The zero
// range stands for the whole of its scope.
type Location struct {
	Range
	unit       *Unit
	expression []byte
	constant   string // in place of an expression
}

// Functions returns the functions of the unit that have code.
func (u *Unit) Functions() ([]Function, error) {
	u, err := u.full()
	if err != nil {
		return nil, err
	}
	var functions []Function
	walkErr := u.eachSubprogram(func(e entry, ranges []Range) {
		names, nameErr := e.names()
		functions, err = append(functions, Function{names, ranges, e}), cmp.Or(err, nameErr)
	})
	return functions, cmp.Or(walkErr, err)
}

// Variables returns the function's frame base and variables in file order,
// with those of its blocks and inlined calls.
func (f Function) Variables() ([]Variable, error) {
	type scope struct {
		name  string
		depth int
	}
	u := f.entry.unit
	var variables []Variable
	if base := f.entry.get(atFrameBase); base.present() {
		locations, err := u.locations(base)
		if err != nil {
			return nil, u.wrap(err)
		}
		variables = append(variables, Variable{Name: FrameBase, Locations: locations})
	}
	scopes, budget := []scope{{}}, u.rangeLimit()
	c := u.walk(f.entry.offset)
	c.next()
	for more := c.next(); more; {
		for scopes[len(scopes)-1].depth >= c.depth {
			scopes = scopes[:len(scopes)-1]
		}
		switch c.tag {
		case tagSubprogram, tagClass, tagStructure, tagUnion, tagSubroutineType:
			more = c.nextOutside()
			continue
		case tagInlined:
			names, _, err := c.plainNames()
			if err != nil {
				return nil, err
			}
			scopes = append(scopes, scope{names.Name, c.depth})
		case tagParameter, tagVariable:
			variable, err := c.variable(scopes[len(scopes)-1].name)
			if budget -= len(variable.Locations); budget < 0 {
				err = errTooManyRanges
			}
			if err != nil {
				return nil, u.wrap(err)
			}
			variables = append(variables, variable)
		}
		more = c.next()
	}
	return variables, c.err()
}

func (e entry) variable(scope string) (Variable, error) {
	names, _, err := e.plainNames()
	v := Variable{Name: names.Name, Scope: scope}
	if err != nil {
		return v, err
	}
	if location := e.get(atLocation); location.present() {
		v.Locations, err = e.unit.locations(location)
	} else if constant := e.get(atConstValue); constant.present() {
		v.Locations = []Location{{constant: e.unit.describeConstant(constant)}}
	}
	return v, err
}

func (u *Unit) locations(v value) ([]Location, error) {
	if v.isBlock() {
		return []Location{{unit: u, expression: v.bytes}}, nil
	}
	return u.readList(v, true)
}

func (u *Unit) describeConstant(v value) string {
	if text, err := u.text(v); err == nil {
		return fmt.Sprintf("constant %q", text)
	}
	if v.bytes != nil {
		return fmt.Sprintf("constant [% x]", v.bytes)
	}
	return fmt.Sprintf("constant %d", int64(v.number))
}
