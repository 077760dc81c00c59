package ilcode

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/dotnet/metadata"
	"github.com/sonde-tools/sonde/internal/format/pe"
)

func (l *loader) loadType(t metadata.Token) error {
	row := t.Row()
	l.addFlags("flags", &typeFlags, l.Uint(metadata.TypeDefFlags, row))
	if base := l.Ref(metadata.TypeDefExtends, row); !base.IsNil() {
		l.addFact("extends", l.describe(base))
	}
	for layout := range l.Find(metadata.ClassLayoutParent, t) {
		l.addFact("layout", fmt.Sprintf("size %d, packing %d", l.Uint(metadata.ClassLayoutClassSize, layout), l.Uint(metadata.ClassLayoutPackingSize, layout)))
	}
	l.addDetails("", t)
	l.addGenericParameters(t)
	for implemented := range l.Find(metadata.InterfaceImplClass, t) {
		l.addFact("implements", l.describeOrNone(l.Ref(metadata.InterfaceImplInterface, implemented)))
		l.addDetails("interface", metadata.InterfaceImpl.Token(implemented))
	}
	if err := l.addFields(t); err != nil {
		return err
	}
	l.addComSlots(t)

	first := len(l.f.Facts)
	for override := range l.Find(metadata.MethodImplClass, t) {
		l.addFact("override", l.describeOrNone(l.Ref(metadata.MethodImplDeclaration, override))+" with "+l.describeOrNone(l.Ref(metadata.MethodImplBody, override)))
	}
	for owner := range l.Find(metadata.PropertyMapParent, t) {
		for row := range l.List(metadata.PropertyMapProperties, owner) {
			property := metadata.Property.Token(row)
			l.addAccessors("property", property, l.Uint(metadata.PropertyFlags, row), l.signatureText(metadata.PropertySignature, row))
		}
	}
	for owner := range l.Find(metadata.EventMapParent, t) {
		for row := range l.List(metadata.EventMapEvents, owner) {
			l.addAccessors("event", metadata.Event.Token(row), l.Uint(metadata.EventFlags, row), l.describeOrNone(l.Ref(metadata.EventType, row)))
		}
	}
	l.sortFacts(first)
	return nil
}

// addComSlots keeps the order of methods where it is behaviour: COM calls them by position.
func (l *loader) addComSlots(t metadata.Token) {
	const importedInterface = 0x1020
	if l.Uint(metadata.TypeDefFlags, t.Row())&importedInterface == importedInterface {
		for row := range l.List(metadata.TypeDefMethods, t.Row()) {
			l.addFact("slot", l.describe(metadata.MethodDef.Token(row)))
		}
	}
}

func (l *loader) addAccessors(kind string, t metadata.Token, flags uint32, signature string) {
	subject := kind + " " + l.Name(t) + " (" + signature + ")"
	l.addFlags(subject, &otherFlags, flags)
	l.addDetails(subject, t)
	for row := range l.Find(metadata.MethodSemanticsAssociation, t) {
		l.addFact(subject+" "+l.flags(&accessorFlags, l.Uint(metadata.MethodSemanticsFlags, row)), l.describeOrNone(l.Ref(metadata.MethodSemanticsMethod, row)))
	}
}

// addFields keeps instance fields in their order, which is the layout.
func (l *loader) addFields(t metadata.Token) error {
	const static = 0x10
	var instance, statics []metadata.Token
	for row := range l.List(metadata.TypeDefFields, t.Row()) {
		if l.Uint(metadata.FieldFlags, row)&static != 0 {
			statics = append(statics, metadata.Field.Token(row))
		} else {
			instance = append(instance, metadata.Field.Token(row))
		}
	}
	slices.SortStableFunc(statics, func(a, b metadata.Token) int { return strings.Compare(l.simpleName(a), l.simpleName(b)) })
	for _, field := range append(instance, statics...) {
		subject := "field " + l.simpleName(field)
		l.addFact(subject, l.flags(&fieldFlags, l.Uint(metadata.FieldFlags, field.Row()))+" "+l.signatureText(metadata.FieldSignature, field.Row()))
		l.addDetails(subject, field)
		for layout := range l.Find(metadata.FieldLayoutField, field) {
			l.addFact(subject+" offset", strconv.Itoa(int(l.Uint(metadata.FieldLayoutOffset, layout))))
		}
		if at, ok := l.fieldData(field); ok {
			if err := l.addFieldData(field, at); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *loader) addFieldData(field metadata.Token, at pe.Range) error {
	data, err := l.image.Bytes(at)
	switch {
	case at.Size > 0 && err == nil:
		l.f.AddBlock(l.simpleName(field), uint64(at.RVA), data)
	case l.compiled == nil: // its bytes are compared with the others that nothing describes
		l.addFact("field "+l.simpleName(field)+" is at", fmt.Sprintf("%#x", at.RVA))
	default:
		return fmt.Errorf("cannot tell the extent of the data of %s", l.Name(field))
	}
	return nil
}

// fieldData returns where a field's initial value is. The size is zero if another
// assembly defines its type.
func (a *assembly) fieldData(field metadata.Token) (pe.Range, bool) {
	row := a.FindFirst(metadata.FieldRVAField, field)
	if row == 0 {
		return pe.Range{}, false
	}
	at := pe.Range{RVA: a.Uint(metadata.FieldRVAAddress, row)}
	if s, err := a.Signature(nil, field); err == nil && len(s) > 1 {
		last := s[len(s)-1] // past any modifiers
		if at.Size = uint32(primitiveSize(last.Type)); last.Type == metadata.ValueType {
			if layout := a.FindFirst(metadata.ClassLayoutParent, last.Token()); layout != 0 {
				at.Size = a.Uint(metadata.ClassLayoutClassSize, layout)
			}
		}
	}
	return at, true
}

// literalData returns the content of a field that a compiler made to hold an
// array's initial values. Such a field has no identity but its content.
func (a *assembly) literalData(field metadata.Token) ([]byte, bool) {
	const hasData = 0x100
	if a.Uint(metadata.FieldFlags, field.Row())&hasData == 0 {
		return nil, false
	}
	at, ok := a.fieldData(field)
	data, err := a.image.Bytes(at)
	return data, ok && err == nil && at.Size > 0 && strings.HasPrefix(a.nameOf(a.Parent(field)), "<PrivateImplementationDetails>")
}

func (a *assembly) nameOf(t metadata.Token) string {
	if t.IsNil() {
		return ""
	}
	return a.Name(t)
}
