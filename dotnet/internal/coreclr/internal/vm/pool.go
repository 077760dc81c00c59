package vm

// A Pool is the state of the thread pool, which the core library keeps in static fields.
type Pool struct {
	MaxThreads int
	// Queued counts the work items that no thread has taken yet.
	Queued int
}

// Pool reads the thread pool of a process that has used it.
func (v *View) Pool() (p Pool) {
	const threading = "System.Threading"
	const pool, queues, local = threading + ".PortableThreadPool", threading + ".ThreadPoolWorkQueue", threading + ".ThreadPoolWorkQueue+WorkStealingQueue"
	instance := v.staticObject(v.CoreType(threading, "PortableThreadPool"), "ThreadPoolInstance")
	p.MaxThreads = int(v.U16(v.Member(instance, pool, "_maxThreads")))

	all := v.staticObject(v.CoreType(threading, "ThreadPool"), "s_workQueue")
	for _, name := range []string{"workItems", "highPriorityWorkItems"} {
		p.Queued += v.queueLength(v.Pointer(v.Member(all, queues, name)))
	}
	// A machine with many processors has several more.
	for queue := range v.elements(v.Pointer(v.Member(all, queues, "_assignableWorkItemQueues"))) {
		p.Queued += v.queueLength(queue)
	}
	// What a worker queues goes on a list of its own.
	for queue := range v.elements(v.staticObject(v.CoreType("", "WorkStealingQueueList"), "_queues", "s_queues")) {
		p.Queued += max(int(int32(v.U32(v.Member(queue, local, "m_tailIndex"))-v.U32(v.Member(queue, local, "m_headIndex")))), 0)
	}
	return p
}

// staticObject returns the object in a static field, which versions may name differently. t may be nil.
func (v *View) staticObject(t *Type, names ...string) Addr {
	for _, name := range names {
		if t == nil || v.Err != nil {
			break
		}
		if at := v.Static(t, name); at != 0 {
			return v.Pointer(at)
		}
	}
	v.failf("the core library has no static field %s", names[0])
	return 0
}

// queueLength counts the items of a ConcurrentQueue, which is a list of rings.
func (v *View) queueLength(queue Addr) (n int) {
	const concurrent, mostRings = "System.Collections.Concurrent", 1 << 12
	const ring = concurrent + ".ConcurrentQueueSegment`1"
	ends := v.CoreType(concurrent, "PaddedHeadAndTail")
	if ends == nil {
		v.failf("the core library has no PaddedHeadAndTail")
		return 0
	}
	at := v.Pointer(v.Member(queue, concurrent+".ConcurrentQueue`1", "_head"))
	for rings := 0; at != 0 && rings < mostRings; rings++ {
		size, indexes := int32(v.U32(v.Member(at, ring, "_slotsMask")))+1, v.Member(at, ring, "_headAndTail")
		count := int32(v.U32(v.StructMember(indexes, ends, "Tail")) - v.U32(v.StructMember(indexes, ends, "Head")))
		if count > size { // a ring is closed to more items by moving its tail twice around
			count -= 2 * size
		}
		n, at = n+int(max(count, 0)), v.Pointer(v.Member(at, ring, "_nextSegment"))
	}
	return n
}
