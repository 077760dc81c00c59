package ilcode

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// orderName is the datum that lists an assembly as reflection does. Serialisers,
// test runners and containers all act in that order. It is one datum, so that a
// new method costs one more row and not one for each type, and one glob ignores it.
const orderName = "(declaration order)"

func (l *loader) loadOrder() error {
	count := 0
	for _, table := range []metadata.Table{metadata.TypeDef, metadata.Field, metadata.MethodDef, metadata.Property, metadata.Event, metadata.ExportedType} {
		count += int(l.Rows(table))
	}
	l.f.Facts = slices.Grow(l.f.Facts, count+count/16)
	for row := uint32(1); row <= l.Rows(metadata.TypeDef); row++ {
		t := metadata.TypeDef.Token(row)
		l.addFact("type", reflectedName(&l.list[l.Rows(metadata.MethodDef)+row-1]))
		for field := range l.List(metadata.TypeDefFields, row) {
			l.addFact("  field", l.String(metadata.FieldName, field))
		}
		for method := range l.List(metadata.TypeDefMethods, row) {
			l.addFact("  method", reflectedName(&l.list[method-1]))
		}
		for owner := range l.Find(metadata.PropertyMapParent, t) {
			for property := range l.List(metadata.PropertyMapProperties, owner) {
				l.addFact("  property", l.String(metadata.PropertyName, property))
				if blob := l.Blob(metadata.PropertySignature, property); len(blob) > 1 && blob[1] != 0 { // indexers share a name
					l.addFact("    of type", l.signatureText(metadata.PropertySignature, property))
				}
			}
		}
		for owner := range l.Find(metadata.EventMapParent, t) {
			for event := range l.List(metadata.EventMapEvents, owner) {
				l.addFact("  event", l.String(metadata.EventName, event))
			}
		}
	}
	for _, table := range []metadata.Table{metadata.ExportedType, metadata.ManifestResource, metadata.AssemblyRef, metadata.File} {
		for row := range l.Rows(table) {
			l.addFact(table.String(), string(l.plain.AppendName(nil, table.Token(row+1))))
		}
	}
	return nil
}

// reflectedName keeps the compiler's counters, which a program sees in the names of
// its lambdas, but not the hash of the path at which a file-local type was built.
func reflectedName(s *code.Symbol) string {
	if s.Key != "" && strings.Contains(s.Key, ">F"+labelOpens) {
		return s.Key
	}
	return s.Name
}

// addAttributeOrder takes the facts from first on, which are one row's attributes
// and will be sorted. It says where each was, unless that is where it will be.
func (l *loader) addAttributeOrder(subject string, first int) {
	attributes := l.f.Facts[first:]
	byValue := func(a, b code.Fact) int { return strings.Compare(a.Value, b.Value) }
	if slices.IsSortedFunc(attributes, byValue) {
		return
	}
	places := make([]int, len(attributes))
	for i := range places {
		places[i] = i
	}
	slices.SortStableFunc(places, func(a, b int) int { return strings.Compare(attributes[a].Value, attributes[b].Value) })
	l.text = l.text[:0]
	for _, place := range places {
		l.text = strconv.AppendInt(append(l.text, ' '), int64(place+1), 10)
	}
	l.addFact(factName(subject, "attributes are declared as"), l.texts.Add(l.text[1:]))
	l.f.Facts[len(l.f.Facts)-1].Since = code.Version2
}
