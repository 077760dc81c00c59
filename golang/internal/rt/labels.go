package rt

import (
	"cmp"
	"errors"
	"go/version"
	"slices"

	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

const (
	mostLabels = 1024
	stringSize = 16
)

var errLabels = errors.New("they are not laid out as sonde knows them")

// Labels reads a pprof.labelMap, which the runtime knows only as a pointer. It is a sorted
// list of pairs from Go 1.24 on, and a map before.
func (r *Runtime) Labels(memory process.Memory, addr process.Addr) ([]stack.Label, error) {
	in := &process.Reader{Memory: memory}
	if version.Compare(r.release, "go1.24") < 0 {
		return labelsInMap(in, in.Pointer(addr))
	}
	at, count := in.Pointer(addr), in.U64(addr+8)
	if count > mostLabels {
		return nil, errLabels
	}
	labels := make([]stack.Label, count)
	for i := range labels {
		labels[i] = stack.Label{Key: ReadText(in, at), Value: ReadText(in, at+stringSize)}
		at += 2 * stringSize
	}
	return labels, in.Err
}

// labelsInMap reads an hmap of strings (runtime/map.go, up to Go 1.23).
func labelsInMap(in *process.Reader, hmap process.Addr) (labels []stack.Label, err error) {
	const (
		flagsAt, logAt, bucketsAt, oldBucketsAt = 8, 9, 16, 24
		sameSizeGrow                            = 8
		slots, leastHash                        = 8, 5 // a lower hash marks a slot that is empty or has moved
		keysAt, valuesAt, overflowAt            = slots, slots + slots*stringSize, slots + 2*slots*stringSize
		bucketSize                              = overflowAt + 8
	)
	if hmap == 0 {
		return nil, in.Err
	}
	count, buckets := in.U64(hmap), 1<<min(in.U8(hmap+logAt), 16)
	budget := mostLabels
	read := func(bucket process.Addr, buckets int) {
		for ; buckets > 0 && bucket != 0 && budget > 0; buckets, bucket = buckets-1, bucket+bucketSize {
			for b := bucket; b != 0 && budget > 0; b, budget = in.Pointer(b+overflowAt), budget-1 {
				for i, hash := range in.Bytes(b, slots) {
					if at := b + process.Addr(i*stringSize); hash >= leastHash {
						labels = append(labels, stack.Label{Key: ReadText(in, at+keysAt), Value: ReadText(in, at+valuesAt)})
					}
				}
			}
		}
	}
	read(in.Pointer(hmap+bucketsAt), buckets)
	if in.U8(hmap+flagsAt)&sameSizeGrow == 0 {
		buckets /= 2
	}
	read(in.Pointer(hmap+oldBucketsAt), buckets)
	if uint64(len(labels)) != count {
		return nil, cmp.Or(in.Err, errLabels)
	}
	slices.SortFunc(labels, func(a, b stack.Label) int { return cmp.Compare(a.Key, b.Key) })
	return labels, in.Err
}
