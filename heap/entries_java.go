package heap

import (
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/format/hprof"
)

// JavaCounting returns how a class counts its entries, given the name and type of each field that it declares, and
// which of those has its number in its low 32 bits, or -1. If it returns nil, the class counts as its superclass does.
func JavaCounting(class string, fields int, field func(int) (name, kind string)) (c *Counting, number int) {
	numberName, c := javaCollection(class)
	if c == nil {
		return nil, -1
	}
	missing, number := c.References(), -1
	for i := range fields {
		switch name, kind := field(i); {
		case kind == hprof.Object.String():
			missing = slices.DeleteFunc(missing, func(wanted string) bool { return wanted == name })
		case name == numberName && numberName != "" && (kind == "int" || kind == "long"):
			number = i
		}
	}
	// Properties, for one, keeps its entries in a map only from 9 on.
	if len(missing) > 0 || numberName != "" && number < 0 {
		return nil, -1
	}
	return c, number
}

func javaCollection(class string) (number string, c *Counting) {
	name, isStandard := strings.CutPrefix(class, "java.util.")
	if !isStandard {
		return "", nil
	}
	switch strings.TrimPrefix(name, "concurrent.") {
	case "HashMap", "TreeMap", "IdentityHashMap", "WeakHashMap", "EnumMap", "ArrayList", "LinkedList", "PriorityQueue",
		"PriorityBlockingQueue", "ScheduledThreadPoolExecutor$DelayedWorkQueue", "ImmutableCollections$MapN", "ImmutableCollections$SetN":
		return "size", &Counting{}
	case "Hashtable", "ArrayBlockingQueue", "LinkedBlockingDeque":
		return "count", &Counting{}
	case "Vector":
		return "elementCount", &Counting{}
	case "ConcurrentHashMap":
		return "baseCount", &Counting{Cells: "counterCells"}
	case "ArrayDeque": // whose head meets its tail when it is full, as it is if it has failed to grow
		return "", &Counting{Slots: "elements"}

	case "HashSet", "Properties", "ConcurrentHashMap$CollectionView":
		return "", &Counting{Next: "map"}
	case "TreeSet", "ConcurrentSkipListSet", "Collections$SetFromMap", "Collections$SynchronizedMap", "Collections$UnmodifiableMap":
		return "", &Counting{Next: "m"}
	case "Collections$SynchronizedCollection", "Collections$UnmodifiableCollection":
		return "", &Counting{Next: "c"}
	case "Arrays$ArrayList":
		return "", &Counting{Next: "a"}
	case "ImmutableCollections$ListN":
		return "", &Counting{Next: "elements"}
	case "CopyOnWriteArrayList":
		return "", &Counting{Next: "array"}
	case "CopyOnWriteArraySet":
		return "", &Counting{Next: "al"}
	case "DelayQueue":
		return "", &Counting{Next: "q"}
	case "LinkedBlockingQueue":
		return "", &Counting{Next: "count"}
	case "ConcurrentLinkedQueue":
		return "", &Counting{Next: "head"}
	case "ConcurrentSkipListMap":
		return "", &Counting{Next: "adder"}

	case "atomic.AtomicInteger", "atomic.Striped64$Cell", "ConcurrentHashMap$CounterCell":
		return "value", &Counting{Part: true}
	case "atomic.Striped64":
		return "base", &Counting{Cells: "cells", Part: true}
	case "ConcurrentLinkedQueue$Node":
		return "", &Counting{Item: "item", Next: "next", Part: true}
	}
	return "", nil
}
