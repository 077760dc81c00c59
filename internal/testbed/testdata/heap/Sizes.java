import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * One of each standard collection, each in a static field and of its own size (JDK 8 and later).
 * Prints "ready", and then "sizes" with each field's name and its size(), or "none" where sonde is to give none.
 */
public class Sizes {
    static final class Item implements Delayed {
        final int id = made++;
        final byte[] weight = new byte[100];

        public long getDelay(TimeUnit unit) { return -1; }
        public int compareTo(Delayed other) { return id - ((Item) other).id; }
    }

    /** These have fields with the names of their superclasses'. */
    static class Cache extends LinkedHashMap<Item, Item> { int size = 7; }
    static class Members extends HashSet<Item> { Map<Item, Item> map = new HashMap<>(); }
    static class Settings extends Properties { Map<Item, Item> map = new HashMap<>(); }

    static class Counted extends AtomicInteger { Object weight = items(new ArrayList<>()); }

    static class Own extends AbstractList<Item> {
        final int size = 5;
        final List<Item> list = items(new ArrayList<>());

        public Item get(int i) { return list.get(i); }
        public int size() { return size; }
    }

    static int made, next = 300;
    static final boolean modern = !System.getProperty("java.version").startsWith("1.");

    static <C extends Collection<Item>> C items(C c) {
        for (int i = next++; i > 0; i--) c.add(new Item());
        for (int i = 0; i < 9; i++) c.remove(c.iterator().next());
        return c;
    }

    static <M extends Map<? super Item, ? super Item>> M pairs(M m) {
        for (Item item : items(new ArrayList<>())) m.put(item, item);
        for (int i = 0; i < 9; i++) m.remove(m.keySet().iterator().next());
        return m;
    }

    /** Leaves the head of a ring beyond its tail, and a hole among the nodes of a list. */
    static Queue<Item> turned(Queue<Item> q) {
        items(q);
        for (int i = 0; i < 400; i++) q.add(q.remove());
        q.remove(q.toArray()[100]);
        return q;
    }

    /** Moves some of a counter into cells, as threads that contend for it do. */
    static <T> T contended(T owner, String field, String method, Object... collided) throws Exception {
        Object counter = owner;
        if (field != null) {
            Field f = owner.getClass().getDeclaredField(field);
            f.setAccessible(true);
            counter = f.get(owner);
        }
        for (java.lang.reflect.Method m : (field == null ? counter.getClass() : counter.getClass().getSuperclass()).getDeclaredMethods()) {
            if (m.getName().equals(method)) {
                m.setAccessible(true);
                m.invoke(counter, Arrays.copyOf(collided, m.getParameterCount()));
                return owner;
            }
        }
        throw new NoSuchMethodException(method);
    }

    static Object copy(Class<?> kind, Object of) throws Exception {
        return kind.getMethod("copyOf", kind == Map.class ? Map.class : Collection.class).invoke(null, of);
    }

    static class Of {
        static Object hashMap = pairs(new HashMap<>()), linkedHashMap = pairs(new LinkedHashMap<>()), treeMap = pairs(new TreeMap<>()),
            identity = pairs(new IdentityHashMap<>()), weak = pairs(new WeakHashMap<>()), hashtable = pairs(new Hashtable<>()),
            properties = pairs(new Properties()), concurrent = pairs(new ConcurrentHashMap<>()),
            cache = pairs(new Cache()), members = items(new Members()), settings = pairs(new Settings()),
            hashSet = items(new HashSet<>()), linkedHashSet = items(new LinkedHashSet<>()), treeSet = items(new TreeSet<>()),
            keySet = items(ConcurrentHashMap.newKeySet()), fromMap = items(Collections.newSetFromMap(new IdentityHashMap<>())),
            arrayList = items(new ArrayList<>()), linkedList = items(new LinkedList<>()), stack = items(new Stack<>()),
            copyOnWrite = items(new CopyOnWriteArrayList<>()), copyOnWriteSet = items(new CopyOnWriteArraySet<>()),
            asList = Arrays.asList(items(new ArrayList<>()).toArray()),
            deque = turned(new ArrayDeque<>()), priority = turned(new PriorityQueue<>()), linkedQueue = turned(new ConcurrentLinkedQueue<>()),
            arrayBlocking = turned(new ArrayBlockingQueue<>(512)), linkedBlocking = turned(new LinkedBlockingQueue<>()),
            blockingDeque = turned(new LinkedBlockingDeque<>()), priorityBlocking = turned(new PriorityBlockingQueue<>()), delay = turned(new DelayQueue<>()),
            synchronizedMap = Collections.synchronizedMap(pairs(new HashMap<>())), unmodifiableMap = Collections.unmodifiableMap(pairs(new TreeMap<>())),
            wrappedTwice = Collections.unmodifiableList(Collections.synchronizedList(items(new ArrayList<>()))),
            bytes = new byte[50_001], chars = new char[50_003], longs = new long[10_001], objects = Arrays.copyOf(items(new ArrayList<>()).toArray(), 1001),
            noneOwn = new Own(), noneCounter = new Counted(), noneWrapped = Collections.unmodifiableList(new Own()),
            noneSubSet = items(new TreeSet<>()).headSet(new Item()), noneString = new String(new char[50_000]),
            cells, enumMap, scheduled, skipMap, skipSet, listCopy, setCopy, mapCopy;
    }

    public static void main(String[] args) throws Exception {
        Of.cells = contended(pairs(new ConcurrentHashMap<>()), null, "fullAddCount", -17L, true);
        Map<TimeUnit, Object> units = new EnumMap<>(TimeUnit.class);
        units.put(TimeUnit.DAYS, new byte[50_000]);
        Of.enumMap = units;
        ScheduledThreadPoolExecutor pool = new ScheduledThreadPoolExecutor(0, (Runnable task) -> null);
        for (Item item : items(new ArrayList<>())) pool.schedule(item::hashCode, 1, TimeUnit.DAYS);
        Of.scheduled = pool.getQueue();
        pool = null;
        if (modern) {
            Of.skipMap = contended(pairs(new ConcurrentSkipListMap<>()), "adder", "longAccumulate", 13L, null, true, 1);
            Of.skipSet = items(new ConcurrentSkipListSet<>());
            Of.listCopy = copy(List.class, items(new ArrayList<>()));
            Of.setCopy = copy(Set.class, items(new ArrayList<>()));
            Of.mapCopy = copy(Map.class, pairs(new HashMap<>()));
        }
        String sizes = sizes();
        System.out.println("ready");
        System.out.println(sizes);
        System.in.read();
    }

    static String sizes() throws Exception {
        StringBuilder line = new StringBuilder("sizes");
        for (Field f : Of.class.getDeclaredFields()) {
            Object o = f.get(null);
            if (o == null) continue;
            Object size = f.getName().startsWith("none") ? "none"
                : o instanceof Map ? ((Map<?, ?>) o).size() : o instanceof Collection ? ((Collection<?>) o).size() : Array.getLength(o);
            line.append(" " + f.getName() + "=" + size);
        }
        return line.toString();
    }
}
