package heap

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/sonde-tools/sonde/internal/format/hprof"
	"github.com/sonde-tools/sonde/process"
)

// entries finds a few objects by going again over the segments that may hold them.
func (d *dump) entries(ids []hprof.ID) map[hprof.ID]hprof.Entry {
	ids = slices.Sorted(slices.Values(ids))
	found := map[hprof.ID]hprof.Entry{}
	for i, span := range d.spans {
		if first, _ := slices.BinarySearch(ids, span[0]); first < len(ids) && ids[first] <= span[1] {
			_ = d.Entries(d.Segments[i], func(e *hprof.Entry) { // whose faults the survey has met
				if _, wanted := slices.BinarySearch(ids, e.ID); wanted && !e.Kind.IsRoot() {
					found[e.ID] = *e
				}
			})
		}
	}
	return found
}

// field returns the value of an instance's field of that name, the furthest up if there are several.
func (d *dump) field(e hprof.Entry, name string) (value uint64) {
	if c := d.classes[e.Class]; c != nil && e.Kind == hprof.InstanceDump && len(e.Data) == c.dataSize {
		for _, f := range c.fields {
			if f.name == name {
				value = hprof.Uint(e.Data[f.offset:][:f.kind.Size(d.IDSize)])
			}
		}
	}
	return value
}

// texts returns the text of those objects that are strings.
func (d *dump) texts(objects map[hprof.ID]hprof.Entry) map[hprof.ID]string {
	arrayOf := map[hprof.ID]hprof.ID{}
	for id, e := range objects {
		if c := d.classes[e.Class]; c != nil && c.name == "java.lang.String" {
			arrayOf[id] = d.field(e, "value")
		}
	}
	arrays, texts := d.entries(slices.Collect(maps.Values(arrayOf))), map[hprof.ID]string{}
	for id, array := range arrayOf {
		data := arrays[array].Data
		switch {
		case arrays[array].Element == hprof.Char:
			texts[id] = hprof.Text(data, binary.BigEndian)
		case d.field(objects[id], "coder") != 0: // bytes are dumped as the VM had them
			texts[id] = hprof.Text(data, binary.LittleEndian)
		default:
			texts[id] = hprof.Text(data, nil)
		}
	}
	return texts
}

func (d *dump) threadNames(threads []hprof.ID) map[hprof.ID]string {
	nameOf := map[hprof.ID]hprof.ID{}
	for id, e := range d.entries(threads) {
		nameOf[id] = d.field(e, "name")
	}
	texts, names := d.texts(d.entries(slices.Collect(maps.Values(nameOf)))), map[hprof.ID]string{}
	for id, name := range nameOf {
		names[id] = texts[name]
	}
	return names
}

// inspect returns the fields or first elements of an object.
func (d *dump) inspect(addr process.Addr) (fields []Field) {
	id := uint64(addr) / uint64(8/d.IDSize)
	var targets []hprof.ID
	add := func(name string, kind hprof.Type, data []byte) {
		value := hprof.Uint(data[:kind.Size(d.IDSize)])
		fields = append(fields, Field{Name: name, Type: kind.String(), Value: hprof.Value(kind.String(), value)})
		if targets = append(targets, 0); kind == hprof.Object {
			targets[len(targets)-1] = value
		}
	}
	self := d.entries([]hprof.ID{id})
	switch e := self[id]; {
	case d.classes[id] != nil:
		for _, f := range d.classes[id].Statics {
			add("static "+d.String(f.Name), f.Type, f.Value)
		}
	case e.Kind == hprof.InstanceDump:
		for _, f := range d.classes[e.Class].fields {
			add(f.name, f.kind, e.Data[f.offset:])
		}
	case e.Element != 0:
		size := e.Element.Size(d.IDSize)
		for i := range min(len(e.Data)/size, MostElements) {
			add(fmt.Sprintf("[%d]", i), e.Element, e.Data[i*size:])
		}
		fields, targets = append(fields, Field{Name: "length", Type: "int", Value: strconv.Itoa(len(e.Data) / size)}), append(targets, 0)
	}
	objects := d.entries(targets)
	texts := d.texts(objects)
	for i, target := range targets {
		if target == 0 {
			continue
		}
		fields[i].Target, fields[i].Value = d.address(target), ""
		if text, isString := texts[target]; isString {
			fields[i].Value = strconv.Quote(text)
		}
	}
	if text, isString := d.texts(self)[id]; isString {
		fields = append(fields, Field{Name: "(text)", Type: "java.lang.String", Value: strconv.Quote(text)})
	}
	return fields
}
