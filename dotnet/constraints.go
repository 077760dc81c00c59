package dotnet

import (
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// A violation is a generic parameter whose argument does not meet a constraint.
type violation struct {
	parameter definition // a GenericParam
	needs     string
	in        metadata.Signature // the instance; nil for that of a MethodSpec
	spec      metadata.Token
}

func (k *linker) reportViolation(at site, v *violation) {
	printer := metadata.Printer{Reader: k.from.Metadata}
	var reference string
	if v.in != nil {
		reference = string(printer.AppendSignature(nil, v.in))
	} else {
		reference = definition{k.from, v.spec}.String()
	}
	k.report(at, Constraint, reference, "in %s, the parameter %s of %v must %s",
		v.parameter.in.Path, v.parameter.in.Metadata.Name(v.parameter.token), v.parameter.parent(), v.needs)
}

// checkConstraints takes any token, and looks into a TypeSpec, a MethodSpec or a list of locals.
func (k *linker) checkConstraints(at site, t metadata.Token) {
	if k.doubtsOf(t)&doubtAlways == 0 || t.Table() == metadata.TypeRef || t.Table() == metadata.MemberRef {
		return
	}
	if s, err := k.from.Metadata.Signature(nil, t); err == nil {
		if v := k.violation(at, t, s); v != nil {
			k.reportViolation(at, v)
		}
	}
}

// violation checks each instance in the signature of a token.
// With no site, a generic parameter meets no constraint.
func (k *linker) violation(at site, t metadata.Token, s metadata.Signature) *violation {
	r := k.from.Metadata
	for i, e := range s {
		if e.Type != metadata.GenericInst || !k.hasConstraints(s[i+1].Token()) {
			continue
		}
		if generic := k.typ(k.from, s[i+1].Token()).definition(); generic.in != nil && k.mayViolate(generic, s[i:i+int(e.Size)], 1) {
			arguments := view{Signature: s[i : i+int(e.Size)], in: k.from}.parts(1)
			if v := k.meetAll(at, view{in: generic.in, arguments: arguments}, generic, *arguments); v != nil {
				v.in = s[i : i+int(e.Size)]
				return v
			}
		}
	}
	if t.Table() != metadata.MethodSpec {
		return nil
	}
	method := r.Parent(t)
	generic := k.genericMethod(method)
	if generic.in == nil || !k.mayViolate(generic, s, 0) {
		return nil
	}
	context := view{in: generic.in, methodArguments: view{Signature: s, in: k.from}.parts(0)}
	if method.Table() == metadata.MemberRef {
		context.arguments = instantiate(k.from, r.Parent(method), nil)
	}
	v := k.meetAll(at, context, generic, *context.methodArguments)
	if v != nil {
		v.spec = t
	}
	return v
}

// mayViolate reports whether anything can have changed since the compiler accepted an
// instance, whose arguments are the parts of s from first on.
func (k *linker) mayViolate(generic definition, s metadata.Signature, first int) bool {
	if !k.isSettled(generic.in) {
		return true
	}
	for i, argument := range s.Parts() {
		named := argument[0]
		if named.Type == metadata.GenericInst {
			named = argument[1]
		}
		if t := named.Token(); i >= first && (k.isForeign(t) || t.Table() == metadata.TypeDef && k.open[t.Row()]) {
			return true
		}
	}
	return false
}

// hasConstraints takes any token, and remembers the answers for a type or a MethodDef.
func (k *linker) hasConstraints(t metadata.Token) bool {
	const no, yes = 1, 2
	if t.Table() != metadata.TypeDef && t.Table() != metadata.TypeRef && t.Table() != metadata.MethodDef || !k.from.Metadata.Has(t) {
		return false
	}
	if k.constrained[t.Table()] == nil {
		k.constrained[t.Table()] = make([]uint8, k.from.Metadata.Rows(t.Table())+1)
	}
	answer := &k.constrained[t.Table()][t.Row()]
	if *answer == 0 {
		*answer = no
		generic := definition{k.from, t}
		if t.Table() == metadata.TypeRef {
			generic = k.find(k.from, t)
		}
		if generic.in != nil && isConstrained(generic) {
			*answer = yes
		}
	}
	return *answer == yes
}

func isConstrained(generic definition) bool {
	r := generic.in.Metadata
	for row := range r.Find(metadata.GenericParamOwner, generic.token) {
		if r.Uint(metadata.GenericParamFlags, row)&(parameterClass|parameterStruct|parameterNew) != 0 ||
			r.FindFirst(metadata.GenericParamConstraintOwner, metadata.GenericParam.Token(row)) != 0 {
			return true
		}
	}
	return false
}

// meetAll reads the constraints of a generic type or method in a context, which
// is a view with no signature.
func (k *linker) meetAll(at site, context view, generic definition, arguments []view) *violation {
	r := generic.in.Metadata
	for row := range r.Find(metadata.GenericParamOwner, generic.token) {
		if number := int(r.Uint(metadata.GenericParamNumber, row)); number < len(arguments) {
			parameter := definition{generic.in, metadata.GenericParam.Token(row)}
			if needs := k.genericScope(at).unmet(context, parameter, arguments[number].plain()); needs != "" {
				return &violation{parameter: parameter, needs: needs}
			}
		}
	}
	return nil
}

// unmet returns the first thing that a parameter asks and its argument lacks.
func (g *genericScope) unmet(context view, parameter definition, argument view) string {
	flags := parameter.in.Metadata.Uint(metadata.GenericParamFlags, parameter.token.Row())
	switch {
	case flags&parameterClass != 0 && !g.has(argument, parameterClass):
		return "be a class"
	case flags&parameterStruct != 0 && !g.has(argument, parameterStruct):
		return "be a struct that is not nullable"
	case flags&parameterNew != 0 && !g.has(argument, parameterNew):
		return "have a public constructor without parameters"
	}
	for _, constraint := range constraints(context, parameter) {
		if !g.converts(argument, constraint) {
			printer := metadata.Printer{Reader: parameter.in.Metadata}
			return fmt.Sprintf("derive from or implement %s", printer.AppendSignature(nil, constraint.Signature))
		}
	}
	return ""
}

// constraints returns the types that a GenericParam must convert to.
func constraints(context view, parameter definition) (types []view) {
	r := parameter.in.Metadata
	for row := range r.Find(metadata.GenericParamConstraintOwner, parameter.token) {
		t := r.Ref(metadata.GenericParamConstraintType, row)
		context.in, context.Signature = parameter.in, metadata.Signature{{Type: metadata.Class, Value: uint32(t), Size: 1}}
		if t.Table() == metadata.TypeSpec {
			context.Signature, _ = r.Signature(nil, t)
		}
		if context.Signature != nil {
			types = append(types, context)
		}
	}
	return types
}

// checkOverrideConstraints finds a generic method that has a constraint which the
// one it overrides lacks. The runtime asks for the very same, not for one that implies it.
func (k *linker) checkOverrideConstraints(at site, method, overridden instance) {
	r, theirs := method.in.Metadata, overridden.in.Metadata
	for row := range r.Find(metadata.GenericParamOwner, method.token) {
		parameter := definition{method.in, metadata.GenericParam.Token(row)}
		flags, bounds := parameterOf(overridden.definition, r.Uint(metadata.GenericParamNumber, row), view{arguments: overridden.arguments})
		if flags&parameterStruct != 0 {
			flags |= parameterNew
		}
		isExtra := func(constraint view) bool {
			t := k.instanceOf(constraint.plain())
			vacuous := t.in != nil && (t.isSystem("Object") || t.isSystem("ValueType") && flags&parameterStruct != 0)
			return !vacuous && !slices.ContainsFunc(bounds, func(bound view) bool { return k.sameType(constraint, bound, false) })
		}
		extraFlags := r.Uint(metadata.GenericParamFlags, row) & (parameterClass | parameterStruct | parameterNew) &^ flags
		if extraFlags != 0 || slices.ContainsFunc(constraints(view{arguments: method.arguments}, parameter), isExtra) {
			k.report(at, Constraint, overridden.String(), "%v has a constraint on %s that %s in %s lacks",
				method.definition, r.Name(parameter.token), theirs.Name(overridden.token), overridden.in.Path)
		}
	}
}

// checkConstraintAccess finds the constraints that name a type which their owner may not use.
func (k *linker) checkConstraintAccess() {
	r := k.from.Metadata
	for row := range r.Rows(metadata.GenericParamConstraint) {
		if t := r.Ref(metadata.GenericParamConstraintType, row+1); k.doubtsOf(t) != 0 {
			k.checkTypeAccess(k.siteOf(r.Parent(r.Ref(metadata.GenericParamConstraintOwner, row+1))), t)
		}
	}
}

// A genericScope answers questions about types, where generic parameters are those of
// one type and method. For a type that is missing, the answer is yes.
type genericScope struct {
	*walk
	typ, method definition
	steps       int
}

// mostSteps ends the search among parameters that constrain each other in a circle.
const mostSteps = 1000

func (k *linker) genericScope(at site) *genericScope {
	g := &genericScope{walk: k.walk, typ: definition{k.from, at.typ}}
	if at.user.Table() == metadata.MethodDef {
		g.method = definition{k.from, at.user}
	}
	return g
}

func isParameter(v view) bool {
	return v.Signature[0].Type == metadata.Var || v.Signature[0].Type == metadata.MVar
}

func isArray(v view) bool {
	return v.Signature[0].Type == metadata.SZArray || v.Signature[0].Type == metadata.Array
}

// bounds returns the flags and the constraints of a generic parameter.
func (g *genericScope) bounds(parameter view) (uint32, []view) {
	if parameter.Signature[0].Type == metadata.MVar {
		return parameterOf(g.method, parameter.Signature[0].Value, view{})
	}
	return parameterOf(g.typ, parameter.Signature[0].Value, view{})
}

func parameterOf(owner definition, number uint32, context view) (uint32, []view) {
	if owner.token.IsNil() {
		return 0, nil
	}
	r := owner.in.Metadata
	for row := range r.Find(metadata.GenericParamOwner, owner.token) {
		if r.Uint(metadata.GenericParamNumber, row) == number {
			return r.Uint(metadata.GenericParamFlags, row), constraints(context, definition{owner.in, metadata.GenericParam.Token(row)})
		}
	}
	return 0, nil
}

// has reports whether a plain type meets one of the constraints that are flags.
func (g *genericScope) has(v view, flag uint32) bool {
	if g.steps++; g.steps > mostSteps {
		return true
	}
	if isParameter(v) {
		flags, bounds := g.bounds(v)
		if flags&flag != 0 || flag == parameterNew && flags&parameterStruct != 0 {
			return true
		}
		return slices.ContainsFunc(bounds, func(bound view) bool { return g.implies(bound.plain(), flag) })
	}
	t := g.instanceOf(v)
	switch {
	case isArray(v):
		return flag == parameterClass
	case t.in == nil:
		return true
	case t.isValueType():
		return flag == parameterNew || flag == parameterStruct && !t.isSystem("Nullable`1")
	case flag == parameterNew:
		return !t.is(typeAbstract) && hasDefaultConstructor(t.definition)
	}
	return flag == parameterClass
}

// implies reports whether all that converts to a bound has a flag.
func (g *genericScope) implies(bound view, flag uint32) bool {
	if isParameter(bound) || isArray(bound) {
		return g.has(bound, flag)
	}
	t := g.instanceOf(bound)
	switch {
	case t.in == nil:
		return true
	case t.isValueType():
		return g.has(bound, flag)
	}
	holdsStructs := t.is(typeInterface) || t.isSystem("Object") || t.isSystem("ValueType") || t.isSystem("Enum")
	return flag == parameterClass && !holdsStructs
}

func hasDefaultConstructor(t definition) bool {
	return slices.ContainsFunc(t.in.named(t.token, ".ctor"), func(entry uint64) bool {
		method := definition{t.in, metadata.Token(entry)}
		s, err := t.in.Metadata.Signature(nil, method.token)
		return err == nil && len(s) == 2 && method.access() == public && t.in.Metadata.Name(method.token) == ".ctor"
	})
}

// converts reports whether a value of one type, once boxed, is one of another (I.8.7).
func (g *genericScope) converts(from, to view) bool {
	from, to = from.plain(), to.plain()
	if g.steps++; g.steps > mostSteps || g.sameType(from, to, false) {
		return true
	}
	target := g.instanceOf(to)
	switch {
	case target.in == nil && !isParameter(to) && !isArray(to), target.in != nil && target.isSystem("Object"):
		return true
	case isParameter(from):
		flags, bounds := g.bounds(from)
		return flags&parameterStruct != 0 && target.in != nil && target.isSystem("ValueType") ||
			slices.ContainsFunc(bounds, func(bound view) bool { return g.converts(bound, to) })
	case isArray(from):
		return g.arrayConverts(from, to, target)
	case target.in == nil:
		return false
	}
	return g.derives(g.instanceOf(from), target)
}

// A derivation is a type, and a base or interface of it that is not generic.
type derivation struct{ typ, supertype definition }

func (g *genericScope) derives(t, target instance) bool {
	known := &g.recent.derivations[(uint32(t.token)*31+uint32(target.token))%recentSize]
	if *known == (derivation{t.definition, target.definition}) {
		return true
	}
	supertypes, complete := g.bases(nil, t)
	if complete && target.is(typeInterface) && !g.varies(supertypes[0], target) {
		supertypes, complete = g.interfaces(supertypes)
	}
	found := !complete || slices.ContainsFunc(supertypes, func(t instance) bool { return g.varies(t, target) })
	if found && target.arguments == nil {
		*known = derivation{t.definition, target.definition}
	}
	return found
}

// arrayConverts knows the interfaces that the runtime gives to arrays.
func (g *genericScope) arrayConverts(from, to view, target instance) bool {
	element := from
	element.Signature = from.First()
	holds := func(wanted view) bool {
		return g.sameType(element, wanted, false) || g.has(element.plain(), parameterClass) && g.converts(element, wanted)
	}
	if isArray(to) {
		kind := to.Signature[0]
		to.Signature = to.First()
		return kind.Type == from.Signature[0].Type && kind.Value == from.Signature[0].Value && holds(to)
	}
	if arguments := target.arguments.list(); len(arguments) == 1 {
		lists := []string{"IList`1", "ICollection`1", "IEnumerable`1", "IReadOnlyList`1", "IReadOnlyCollection`1"}
		return from.Signature[0].Type == metadata.SZArray && slices.Contains(lists, target.in.Metadata.Name(target.token)) && holds(arguments[0])
	}
	return target.in != nil && g.derives(instance{definition: g.coreType(from.in, "Array").definition()}, target)
}

// varies reports two instances of one type whose arguments differ only as its variance allows.
func (g *genericScope) varies(from, to instance) bool {
	a, b, r := from.arguments.list(), to.arguments.list(), to.in.Metadata
	if !from.same(to.definition) || len(a) != len(b) {
		return false
	}
	for row := range r.Find(metadata.GenericParamOwner, to.token) {
		n, flags := int(r.Uint(metadata.GenericParamNumber, row)), r.Uint(metadata.GenericParamFlags, row)
		switch {
		case n >= len(a) || g.sameType(a[n], b[n], false):
		case flags&parameterCovariant != 0 && g.has(a[n].plain(), parameterClass) && g.converts(a[n], b[n]):
		case flags&parameterContravariant != 0 && g.has(b[n].plain(), parameterClass) && g.converts(b[n], a[n]):
		default:
			return false
		}
	}
	return true
}
