package perf

import (
	"encoding/binary"
	"reflect"
	"testing"
)

func encode(kind Kind, misc uint64, words ...uint64) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, append([]uint64{uint64(kind) | misc<<32}, words...))
	return data
}

func FuzzParse(f *testing.F) {
	const ids, at = 8<<32 | 7, 99
	for _, c := range []struct {
		data []byte
		want Record
	}{
		{encode(Sampled, 1, ids, at, 5, 2, 1<<64-512, 0x1000, 2, 'r', 8, 's', 1),
			Record{Kind: Sampled, PID: 7, TID: 8, Time: at, event: 5, InKernel: true, Chain: []uint64{0x1000}, Regs: []byte("r\x00\x00\x00\x00\x00\x00\x00"), Stack: []byte("s")}},
		{encode(Named, 1<<13, ids, 'n', ids, at, 5), Record{Kind: Replaced, PID: 7, TID: 8, Time: at, Name: "n"}},
		{encode(Forked, 0, 7<<32|7, 6<<32|8, at, ids, at, 5), Record{Kind: Forked, PID: 7, TID: 8, Parent: 6, Time: at}},
		{encode(Lost, 0, 5, 3, ids, at, 5), Record{Kind: Lost, Count: 3, Time: at, event: 5}},
	} {
		if got, ok := parse(c.data, 1); !ok || !reflect.DeepEqual(got, c.want) {
			f.Errorf("got %+v, want %+v", got, c.want)
		}
		f.Add(c.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if record, ok := parse(data, 1); ok && len(record.Stack) > len(data) {
			t.Errorf("%d bytes of stack in a record of %d", len(record.Stack), len(data))
		}
	})
}
