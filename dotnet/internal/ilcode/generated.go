package ilcode

import (
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// Compilers name lambdas, closures and state machines with counters, such as the
// position of the enclosing method in its type: <Main>b__3_0, <>c__DisplayClass3_0.
// A method added above renumbers them all. So each counter is replaced by a label
// made from the method that first uses the name: <Main>b__{Main~1f3a}.
//
// No two names get one label, and renaming throughout changes no meaning. A label
// that is badly chosen can therefore cause noise, but cannot hide a change.

const labelOpens, labelCloses = "{", "}"

// counterMarks are what a counter follows, for C# (Roslyn, then Mono), Visual
// Basic and F#. Longer ones come before their prefixes.
var counterMarks = [...]struct{ text, digits string }{
	{">b__", roslyn}, {">d__", roslyn}, {"|", roslyn}, {">c__DisplayClass", roslyn}, {">9__", roslyn},
	{">o__", roslyn}, {">p__", roslyn}, {">E__", roslyn}, {">f__AnonymousType", roslyn}, {">f__AnonymousDelegate", roslyn},
	{">m__", mono}, {">c__Iterator", mono}, {">c__AnonStorey", mono}, {">c__async", mono}, {">__AnonType", mono},
	{"$cache", mono}, {"$map", mono}, {">c__", roslyn},
	{"$__", basic}, {"$I", basic}, {"$StateMachine_", basic}, {"$AnonymousType_", basic}, {"$AnonymousDelegate_", basic},
	{"@", basic},
}

const roslyn, mono, basic = "0123456789_", "0123456789ABCDEF", "0123456789-"

// splitCounter returns the text on both sides of a name's counter.
func splitCounter(name string) (before, after string, ok bool) {
	for at := 0; at < len(name); at++ {
		if c := name[at]; c != '>' && c != '|' && c != '$' && c != '@' {
			continue
		}
		rest := name[at:]
		switch {
		case name[0] == '<' && at > 1 && strings.HasPrefix(rest, ">__") && strings.Trim(name[1:at], "0123456789") == "":
			return "<", rest, true // the cached delegate <2>__Parse
		case name[0] == '<' && strings.HasPrefix(rest, ">F") && strings.HasPrefix(rest[min(len(rest), 66):], "__"):
			return name[:at+2], rest[66:], true // a file-local type, with a hash of the file's path
		}
		for _, mark := range counterMarks {
			if counter, found := strings.CutPrefix(rest, mark.text); found && counter != "" && counter[0] != '_' {
				// A hex counter ends the name; "<>m__Finally1" has none.
				if after = strings.TrimLeft(counter, mark.digits); after != counter && (mark.digits != mono || after == "" || after[0] == '`') {
					return name[:at+len(mark.text)], after, true
				}
			}
		}
	}
	return "", "", false
}

type labeller struct {
	*metadata.Reader
	body bodyReader

	waiting map[metadata.Token]bool // has a counter, and no label yet
	names   map[metadata.Token]string
	taken   map[memberName]int
	targets []metadata.Token // by MemberRef row: the waiting definition that it names

	used      [metadata.MethodSpec + 1][]bool // by table and row; only the first use gives a label
	signature metadata.Signature

	user  metadata.Token // the method written by hand whose code is being followed
	label string         // its label, once needed
	queue []metadata.Token
}

type memberName struct {
	parent metadata.Token
	name   string
}

// relabel returns the new simple name of each definition that has a counter, and
// of each MemberRef to one.
func relabel(r *metadata.Reader, body bodyReader) map[metadata.Token]string {
	l := &labeller{
		Reader: r, body: body, waiting: map[metadata.Token]bool{},
		names: map[metadata.Token]string{}, taken: map[memberName]int{},
	}
	members := map[memberName]metadata.Token{}
	users := map[metadata.Token]bool{} // the types whose methods may use such names
	for _, table := range []metadata.Table{metadata.TypeDef, metadata.MethodDef, metadata.Field} {
		for row := range r.Rows(table) {
			t := table.Token(row + 1)
			if _, _, ok := splitCounter(r.Name(t)); !ok {
				continue
			}
			key := memberName{r.Parent(t), r.Name(t)}
			if twin, overloaded := members[key]; overloaded && table != metadata.TypeDef {
				delete(l.waiting, twin) // a MemberRef's name would not say which is meant
				continue
			}
			l.waiting[t], members[key] = true, t
			for outer := key.parent; !outer.IsNil(); outer = r.Parent(outer) {
				users[outer] = true
			}
			if key.parent.IsNil() {
				l.labelTopLevel(t)
			}
		}
	}
	if len(members) == 0 {
		return nil
	}
	l.targets = make([]metadata.Token, r.Rows(metadata.MemberRef)+1)
	for row := range r.Rows(metadata.MemberRef) {
		ref := metadata.MemberRef.Token(row + 1)
		if _, _, ok := splitCounter(r.Name(ref)); ok {
			l.targets[row+1] = members[memberName{l.definedType(r.Parent(ref)), r.Name(ref)}]
		}
	}
	for row := range r.Rows(metadata.TypeDef) {
		if t := metadata.TypeDef.Token(row + 1); users[t] && !l.waiting[t] && l.names[t] == "" {
			l.followType(t)
		}
	}
	for row, target := range l.targets {
		if name, ok := l.names[target]; ok {
			l.names[metadata.MemberRef.Token(uint32(row))] = name
		}
	}
	return l.names
}

// labelTopLevel serves the types that a whole assembly shares. An anonymous type
// is known by its properties, and a file-local type by the rest of its name.
func (l *labeller) labelTopLevel(t metadata.Token) {
	var fields []string
	for row := range l.List(metadata.TypeDefFields, t.Row()) {
		if name := l.String(metadata.FieldName, row); strings.Contains(l.Name(t), "Anon") {
			name, _, _ = strings.Cut(strings.TrimLeft(name, "<$"), ">")
			fields = append(fields, name)
		}
	}
	l.assign(t, strings.Join(fields, " "))
}

func (l *labeller) assign(t metadata.Token, label string) {
	before, after, _ := splitCounter(l.Name(t))
	key := memberName{l.Parent(t), l.Namespace(t) + before + labelOpens + label + labelCloses + after}
	if n := l.taken[key]; n > 0 {
		label = fmt.Sprint(label, "/", n)
	}
	l.taken[key]++
	l.names[t] = before + labelOpens + label + labelCloses + after
	delete(l.waiting, t)
}

// definedType returns the TypeDef that a type is, or is an instance of, or nil.
func (l *labeller) definedType(t metadata.Token) metadata.Token {
	if t.Table() == metadata.TypeSpec {
		var err error
		if l.signature, err = l.Signature(l.signature, t); err != nil || l.signature[0].Type != metadata.GenericInst {
			return 0
		}
		t = l.signature[1].Token()
	}
	if t.Table() != metadata.TypeDef {
		return 0
	}
	return t
}

// followType labels what each method of a type uses, and then what that uses.
func (l *labeller) followType(t metadata.Token) {
	for row := range l.List(metadata.TypeDefMethods, t.Row()) {
		method := metadata.MethodDef.Token(row)
		if l.waiting[method] || l.names[method] != "" {
			continue
		}
		l.user, l.label, l.queue = method, "", append(l.queue[:0], method)
		for i := 0; i < len(l.queue); i++ {
			body, _ := l.body(l.Reader, l.queue[i]) // a fault is reported when the method is loaded
			for _, used := range body.Tokens() {
				l.use(used)
			}
		}
	}
}

func (l *labeller) use(t metadata.Token) {
	if !l.Has(t) || int(t.Table()) >= len(l.used) {
		return
	}
	if l.used[t.Table()] == nil {
		l.used[t.Table()] = make([]bool, l.Rows(t.Table())+1)
	}
	if l.used[t.Table()][t.Row()] {
		return
	}
	l.used[t.Table()][t.Row()] = true
	switch t.Table() {
	case metadata.MethodSpec:
		l.use(l.Parent(t))
	case metadata.MemberRef:
		l.use(l.definedType(l.Parent(t)))
		l.use(l.targets[t.Row()])
	case metadata.TypeSpec:
		l.use(l.definedType(t))
	case metadata.MethodDef, metadata.Field:
		l.use(l.Parent(t))
	}
	if !l.waiting[t] {
		return
	}
	if l.label == "" { // overloads are told apart by a hash of the signature
		description, _ := l.Describe(l.user)
		name := l.Name(l.user)
		l.label = fmt.Sprintf("%s~%04x", name[strings.LastIndexByte(name, '.')+1:], uint16(xxh3.HashString(description)))
	}
	l.assign(t, l.label)
	switch t.Table() {
	case metadata.MethodDef:
		l.queue = append(l.queue, t)
	case metadata.TypeDef: // such as a state machine's MoveNext, which only the runtime calls
		for row := range l.List(metadata.TypeDefMethods, t.Row()) {
			if method := metadata.MethodDef.Token(row); !l.waiting[method] {
				l.queue = append(l.queue, method)
			}
		}
	}
}
