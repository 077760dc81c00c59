package dotnet

import (
	"slices"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// An instance is a type with its generic arguments. Its module is nil if it is
// missing, or is one that the runtime makes, such as an array.
type instance struct {
	definition
	arguments *instantiation // nil leaves its parameters as they are
}

// named returns the instance that a token of t's own declaration names.
func (w *walk) named(t instance, token metadata.Token) instance {
	return instance{w.parentType(t.in, token).definition(), instantiate(t.in, token, t.arguments)}
}

// plain returns what a type stands for, without modifiers.
func (v view) plain() view {
	for {
		if v = v.substituted(); v.Signature[0].Type != metadata.ModReq && v.Signature[0].Type != metadata.ModOpt {
			return v
		}
		v.Signature = v.First()
	}
}

// instanceOf takes a plain view.
func (w *walk) instanceOf(v view) instance {
	switch e := v.Signature[0]; {
	case e.Type == metadata.GenericInst:
		return instance{w.typ(v.in, v.Signature[1].Token()).definition(), v.parts(1)}
	case e.Token() != 0:
		return instance{w.typ(v.in, e.Token()).definition(), instantiate(v.in, e.Token(), v.arguments)}
	case builtIn(e.Type) != "":
		return instance{definition: w.coreType(v.in, builtIn(e.Type)).definition()}
	}
	return instance{}
}

// bases appends t and then each class that it derives from. It reports false if
// one of them is missing.
func (w *walk) bases(chain []instance, t instance) ([]instance, bool) {
	for range metadata.MaxDepth {
		if t.in == nil {
			break
		}
		chain = append(chain, t)
		base := t.in.Metadata.Ref(metadata.TypeDefExtends, t.token.Row())
		if base.IsNil() {
			return chain, true
		}
		t = w.named(t, base)
	}
	return chain, false
}

// mostInterfaces ends the search in a generic interface that extends ever larger
// instances of itself, which the runtime refuses too.
const mostInterfaces = 1024

// interfaces returns all that some types implement, directly or not. It reports
// false if one of them is missing.
func (w *walk) interfaces(types []instance) (all []instance, complete bool) {
	complete = true
	add := func(t instance) {
		r := t.in.Metadata
		for row := range r.Find(metadata.InterfaceImplClass, t.token) {
			next := w.named(t, r.Ref(metadata.InterfaceImplInterface, row))
			if next.in == nil || len(all) == mostInterfaces {
				complete = false
			} else if !slices.ContainsFunc(all, func(known instance) bool { return w.sameInstance(known, next) }) {
				all = append(all, next)
			}
		}
	}
	for _, t := range types {
		add(t)
	}
	for i := 0; i < len(all) && complete; i++ {
		add(all[i])
	}
	return all, complete
}

func (w *walk) sameInstance(a, b instance) bool {
	return a.same(b.definition) && slices.EqualFunc(a.arguments.list(), b.arguments.list(), func(x, y view) bool { return w.sameType(x, y, false) })
}

// same allows for a file that is loaded twice: by the caller, and by the resolver.
func (d definition) same(e definition) bool {
	return d.token == e.token && d.in.same(e.in)
}

func (l *links) same(other *links) bool {
	return l == other || l.Assembly == other.Assembly && l.mvid() == other.mvid()
}

// method returns the virtual method of t that has the name and signature of one
// of owner's. Its token is nil if there is none.
func (w *walk) method(t, owner instance, like metadata.Token) definition {
	name, r := owner.in.Metadata.Name(like), t.in.Metadata
	for _, entry := range t.in.named(t.token, name) {
		found := definition{t.in, metadata.Token(entry)}
		if found.token.Table() == metadata.MethodDef && found.is(methodVirtual) &&
			w.sameMethod(instance{definition{owner.in, like}, owner.arguments}, instance{found, t.arguments}) && r.Name(found.token) == name {
			return found
		}
	}
	return definition{}
}

// sameMethod compares the signatures of two methods, each with the arguments of its type.
func (w *walk) sameMethod(a, b instance) bool {
	stored := func(m instance) blob {
		return blob{m.in.Metadata.Blob(metadata.MethodDefSignature, m.token.Row()), m.in}
	}
	if same, sure := w.compareBlobs(stored(a), stored(b), a.arguments != nil || b.arguments != nil); sure {
		return same
	}
	x, err := a.in.Metadata.Signature(w.wanted, a.token)
	y, otherErr := b.in.Metadata.Signature(w.candidate, b.token)
	if err != nil || otherErr != nil {
		return false
	}
	w.wanted, w.candidate = x, y
	return w.sameMember(view{Signature: x, in: a.in, arguments: a.arguments}, view{Signature: y, in: b.in, arguments: b.arguments}, false)
}
