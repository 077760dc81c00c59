package dotnet

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// checkDeclaration finds why the runtime would refuse to load one of the module's types.
func (k *linker) checkDeclaration(t metadata.Token) {
	r, at := k.from.Metadata, site{typ: t, user: t}
	if base := r.Ref(metadata.TypeDefExtends, t.Row()); !base.IsNil() {
		k.checkSupertype(at, base, false)
	}
	if k.hasDoubts[metadata.TypeRef] {
		k.checkFields(t)
	}
	if !k.open[t.Row()] {
		return
	}
	chain, complete := k.bases(k.chain[:0], instance{definition: definition{k.from, t}})
	if k.chain = chain; !complete {
		return // the missing type is the problem
	}
	k.checkOverrides(chain)
	if chain[0].flags()&(typeAbstract|typeInterface|typeImported) == 0 {
		k.checkAbstractMethods(at, chain)
		k.checkInterfaces(at, chain)
	}
}

func (k *linker) checkSupertype(at site, t metadata.Token, implemented bool) {
	k.checkConstraints(at, t)
	if k.doubtsOf(t) == 0 && !k.isForeign(k.genericOf(t)) {
		return
	}
	d := k.parentType(k.from, t).definition()
	if d.in == nil {
		return
	}
	k.checkTypeAccess(at, t)
	switch {
	case k.isSettled(d.in):
	case implemented && !d.is(typeInterface):
		k.report(at, KindMismatch, d.String(), "it is not an interface in %s, and cannot be implemented", d.in.Path)
	case !implemented && d.is(typeInterface):
		k.report(at, KindMismatch, d.String(), "it is an interface in %s, and cannot be a base class", d.in.Path)
	case !implemented && d.is(typeSealed):
		k.report(at, Sealed, d.String(), "it is sealed in %s, and cannot be a base class", d.in.Path)
	}
}

// checkFields looks at the fields that are structs, which load with their type.
func (k *linker) checkFields(t metadata.Token) {
	r := k.from.Metadata
	for row := range r.List(metadata.TypeDefFields, t.Row()) {
		field := metadata.Field.Token(row)
		s, err := r.Signature(k.spare, field)
		if err != nil || s[0].Type != metadata.FieldSig {
			continue
		}
		k.spare = s
		named := s[1]
		if named.Type == metadata.GenericInst {
			named = s[2]
		}
		if named.Type != metadata.ValueType {
			continue
		}
		if d := k.typ(k.from, named.Token()).definition(); d.in != nil && !d.base().isSystem("Enum") {
			k.checkElementAccess(site{typ: t, user: field}, s)
		}
	}
}

// findOpenTypes marks each type that has, or whose bases have, a base or an interface
// that is not settled. The compiler listed indirect interfaces too.
func (k *linker) findOpenTypes() {
	r := k.from.Metadata
	k.open = make([]bool, r.Rows(metadata.TypeDef)+1)
	if !k.anyIsOpen {
		return
	}
	for row := range r.Rows(metadata.InterfaceImpl) {
		if k.isForeign(k.genericOf(r.Ref(metadata.InterfaceImplInterface, row+1))) {
			k.open[r.Ref(metadata.InterfaceImplClass, row+1).Row()] = true
		}
	}
	bases := make([]metadata.Token, len(k.open))
	for row := 1; row < len(bases); row++ {
		bases[row] = k.genericOf(r.Ref(metadata.TypeDefExtends, uint32(row)))
	}
	for row, base := range bases {
		for depth := 0; !k.open[row] && depth < metadata.MaxDepth; depth++ {
			if base.Table() != metadata.TypeDef {
				k.open[row] = k.isForeign(base)
				break
			}
			k.open[row], base = k.open[base.Row()], bases[base.Row()]
		}
	}
}

// genericOf returns the type of which a TypeSpec is an instance. Any other token comes back as it is.
func (k *linker) genericOf(t metadata.Token) metadata.Token {
	if t.Table() != metadata.TypeSpec || t.IsNil() {
		return t
	}
	if generic := k.from.genericType(t); !generic.IsNil() {
		return generic
	}
	if s, err := k.from.Metadata.Signature(nil, t); err == nil && s[0].Type == metadata.GenericInst {
		return s[1].Token()
	}
	return t
}

// checkOverrides holds the methods of chain[0] against those that they override.
func (k *linker) checkOverrides(chain []instance) {
	own, r := chain[0], k.from.Metadata
	if open := k.firstUnsettled(chain); open < len(chain) {
		for row := range r.List(metadata.TypeDefMethods, own.token.Row()) {
			method := definition{k.from, metadata.MethodDef.Token(row)}
			if method.flags()&(methodVirtual|methodNewSlot|memberStatic) != methodVirtual {
				continue
			}
			// The nearer bases are settled, and matter only if one of them is what it overrides instead.
			overridden := k.nearestMethod(chain[open:], own, method.token)
			if overridden.in != nil && !k.isSettled(overridden.in) && k.nearestMethod(chain[1:open], own, method.token).in == nil {
				k.checkOverride(own.token, method, overridden.definition, overridden.arguments, true)
			}
		}
	}
	for row := range r.Find(metadata.MethodImplClass, own.token) {
		declaration, body := r.Ref(metadata.MethodImplDeclaration, row), r.Ref(metadata.MethodImplBody, row)
		if declaration.Table() != metadata.MemberRef || body.Table() != metadata.MethodDef {
			continue
		}
		if owner := k.parentType(k.from, r.Parent(declaration)); owner.in == nil || k.isSettled(owner.in) {
			continue
		}
		if found, err := k.token(k.from, declaration); err == nil && found.Token.Table() == metadata.MethodDef {
			arguments := instantiate(k.from, r.Parent(declaration), nil)
			k.checkOverride(own.token, definition{k.from, body}, definition{found.in, found.Token}, arguments, false)
		}
	}
}

// firstUnsettled returns the length of a chain if all of it is settled.
func (k *linker) firstUnsettled(chain []instance) int {
	for i := range chain {
		if !k.isSettled(chain[i].in) {
			return i
		}
	}
	return len(chain)
}

// nearestMethod returns the first method among some bases that is like one of owner's, with its type's arguments.
func (k *linker) nearestMethod(bases []instance, owner instance, like metadata.Token) instance {
	for _, base := range bases {
		if found := k.method(base, owner, like); found.in != nil {
			return instance{found, base.arguments}
		}
	}
	return instance{}
}

// checkOverride takes the arguments of the overridden method's type. An override
// is by name unless a MethodImpl makes it.
func (k *linker) checkOverride(typ metadata.Token, method, overridden definition, arguments *instantiation, byName bool) {
	at, path := site{typ: typ, user: method.token}, overridden.in.Path
	switch {
	case k.isSettled(overridden.in):
	case !overridden.is(methodVirtual):
		k.report(at, Sealed, overridden.String(), "it is not virtual in %s, and cannot be overridden", path)
	case overridden.is(methodFinal):
		k.report(at, Sealed, overridden.String(), "it is sealed in %s, and cannot be overridden", path)
	case overridden.is(methodStrict) && !k.mayUse(typ, overridden):
		k.report(at, Inaccessible, overridden.String(), "it is %v in %s", overridden.access(), path)
	case byName && narrows(method.access(), overridden.access()):
		k.report(at, Inaccessible, overridden.String(), "it is %v in %s, and its override may not be %v", overridden.access(), path, method.access())
	default:
		k.checkOverrideConstraints(at, instance{definition: method}, instance{overridden, arguments})
	}
}

// narrows reports an override that fewer may call than could call what it overrides.
func narrows(override, overridden access) bool {
	if override == protected && overridden == protectedInternal { // as another assembly must write it
		return false
	}
	return override < overridden || override == protected && overridden == internal
}

// abstractMethods calls fn with each abstract method of a type.
func abstractMethods(t instance, fn func(method definition)) {
	for row := range t.in.Metadata.List(metadata.TypeDefMethods, t.token.Row()) {
		if method := (definition{t.in, metadata.MethodDef.Token(row)}); method.is(methodAbstract) {
			fn(method)
		}
	}
}

// abstractPart returns a class and its bases up to the first that is not
// abstract, which has had to implement all that it inherits.
func abstractPart(chain []instance) []instance {
	end := 1
	for end < len(chain) && chain[end].is(typeAbstract) {
		end++
	}
	return chain[:end]
}

func (k *linker) checkAbstractMethods(at site, chain []instance) {
	chain = abstractPart(chain)
	// The compiler saw to the abstract methods of the nearer bases.
	for level := k.firstUnsettled(chain); level < len(chain); level++ {
		abstractMethods(chain[level], func(method definition) {
			// The nearest method like it takes its slot, or hides it from the classes below.
			for _, heir := range slices.Backward(chain[:level]) {
				if found := k.method(heir, chain[level], method.token); found.in != nil {
					if !found.is(methodNewSlot) {
						return
					}
					break
				}
			}
			if !k.overridesExplicitly(chain[:level], method) {
				k.reportUnimplemented(at, method)
			}
		})
	}
}

func (k *linker) checkInterfaces(at site, chain []instance) {
	interfaces, complete := k.interfaces(abstractPart(chain))
	if !complete {
		return
	}
	basesSettled := k.firstUnsettled(chain) == len(chain)
	var inherited []instance // all the interfaces, once they are needed
	for _, i := range interfaces {
		if basesSettled && k.isSettled(i.in) && k.declares(chain, i) {
			continue
		}
		abstractMethods(i, func(method definition) {
			if method.is(methodFinal) { // it makes another abstract again, which fails only when called
				return
			}
			byName := func(t instance) bool {
				found := k.method(t, i, method.token)
				if found.in == nil || found.access() != public {
					return false
				}
				k.checkOverrideConstraints(at, instance{found, t.arguments}, instance{method, i.arguments})
				return true
			}
			if !method.is(memberStatic) && slices.ContainsFunc(chain, byName) || k.overridesExplicitly(chain, method) {
				return
			}
			// An interface may give it a default, even one that only a base has.
			if inherited == nil {
				inherited, complete = k.interfaces(chain)
			}
			if complete && !k.overridesExplicitly(inherited, method) {
				k.reportUnimplemented(at, method)
			}
		})
	}
}

// declares reports whether some class lists an interface itself, so that the compiler saw it.
func (k *linker) declares(chain []instance, i instance) bool {
	for _, t := range chain {
		for row := range t.in.Metadata.Find(metadata.InterfaceImplClass, t.token) {
			if k.parentType(t.in, t.in.Metadata.Ref(metadata.InterfaceImplInterface, row)).definition() == i.definition {
				return true
			}
		}
	}
	return false
}

// overridesExplicitly reports whether one of some types has a MethodImpl for a method.
func (k *linker) overridesExplicitly(types []instance, method definition) bool {
	for _, t := range types {
		overridden, known := k.overrides[t.definition]
		if !known {
			overridden = k.explicitOverrides(t.definition)
			if k.overrides == nil {
				k.overrides = map[definition]map[definition]bool{}
			}
			k.overrides[t.definition] = overridden
		}
		if overridden[k.canonical(method)] {
			return true
		}
	}
	return false
}

func (k *linker) explicitOverrides(t definition) (overridden map[definition]bool) {
	for row := range t.in.Metadata.Find(metadata.MethodImplClass, t.token) {
		if found, err := k.token(t.in, t.in.Metadata.Ref(metadata.MethodImplDeclaration, row)); err == nil && found.in != nil {
			if overridden == nil {
				overridden = map[definition]bool{}
			}
			overridden[k.canonical(definition{found.in, found.Token})] = true
		}
	}
	return overridden
}

// canonical undoes a second load of the module being checked.
func (k *linker) canonical(d definition) definition {
	if d.in.same(k.from) {
		d.in = k.from
	}
	return d
}

func (k *linker) reportUnimplemented(at site, method definition) {
	k.report(at, Unimplemented, method.String(), "it is abstract in %s, and a class that has no implementation does not load", method.in.Path)
}
