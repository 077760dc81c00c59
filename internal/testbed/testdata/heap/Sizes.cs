// One of each standard collection, each in a static field and of its own size.
// Prints "ready", and then "sizes" with each field's name and its Count, or "none" where sonde is to give none.
using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Collections.ObjectModel;
using System.Linq;

sealed class Item : IComparable<Item>, IComparable
{
    static int made;
    public readonly int Id = made++;
    public readonly byte[] Weight = new byte[100];
    public int CompareTo(Item other) => Id - other.Id;
    public int CompareTo(object other) => CompareTo((Item)other);
}

// These have fields with the names of their base types'.
sealed class Cache : Dictionary<Item, Item> { public int _count = 7; }
sealed class Members : Collection<Item> { public object items = new List<Item>(); }
sealed class Own { public int _size = 5; public object Weight = new byte[50_000]; }

static class Sizes
{
    static int next = 300;

    static Item[] Items() => Enumerable.Range(0, next++).Select(_ => new Item()).ToArray();

    static ICollection<Item> Fill(ICollection<Item> c)
    {
        foreach (var item in Items()) c.Add(item);
        for (int i = 0; i < 9; i++) c.Remove(c.First());
        return c;
    }

    static IDictionary Pairs(IDictionary d)
    {
        var items = Items();
        foreach (var item in items) d.Add(item, item);
        foreach (var item in items[..9]) d.Remove(item);
        return d;
    }

    static Queue<Item> Turned(Queue<Item> q)
    {
        for (int i = 0; i < 400; i++) q.Enqueue(q.Dequeue());
        return q;
    }

    // Leaves several segments, of which the first is partly taken and, if it was enumerated, closed before it was full.
    static ConcurrentQueue<Item> Segments(bool enumerate)
    {
        var q = new ConcurrentQueue<Item>();
        foreach (var item in Items())
        {
            q.Enqueue(item);
            if (item.Id % 20 == 0) q.TryDequeue(out _);
            if (enumerate && item.Id % 70 == 0) q.ToArray();
        }
        return q;
    }

    static object Ordered() => Type.GetType("System.Collections.Generic.OrderedDictionary`2, System.Collections") is { } type
        ? Pairs((IDictionary)Activator.CreateInstance(type.MakeGenericType(typeof(Item), typeof(Item)))) : null;

    public static object dictionary, byValue, sorted, sortedList, ordered, concurrent, hashtable, cache, members, hashSet, sortedSet, list, linked,
        observable, readOnly, queue, stack, priority, segments, closed, blocking, arrayList, oldQueue, oldStack, immutableList, immutableSet, immutableDictionary,
        bytes, structs, grid, noneOwn, noneSynchronized, noneView, noneString;

    static void Plant()
    {
        dictionary = Pairs(new Dictionary<Item, Item>());
        byValue = Enumerable.Range(0, 5000).ToDictionary(i => i, i => (double)i);
        sorted = Pairs(new SortedDictionary<Item, Item>());
        sortedList = Pairs(new SortedList<Item, Item>());
        ordered = Ordered();
        concurrent = Pairs(new ConcurrentDictionary<Item, Item>());
        hashtable = Pairs(new Hashtable());
        cache = Pairs(new Cache());
        members = Fill(new Members());
        hashSet = Fill(new HashSet<Item>());
        sortedSet = Fill(new SortedSet<Item>());
        list = Fill(new List<Item>());
        linked = Fill(new LinkedList<Item>());
        observable = Fill(new ObservableCollection<Item>());
        readOnly = Array.AsReadOnly(Items());
        queue = Turned(new Queue<Item>(Items()));
        stack = new Stack<Item>(Items());
        priority = new PriorityQueue<Item, int>(Items().Select(item => (item, item.Id)));
        segments = Segments(false);
        closed = Segments(true);
        blocking = new BlockingCollection<Item>(Segments(false));
        arrayList = new ArrayList(Items());
        oldQueue = new Queue(Items());
        oldStack = new Stack(Items());
        immutableList = Items().ToImmutableList();
        immutableSet = Items().ToImmutableHashSet();
        immutableDictionary = Items().ToImmutableDictionary(item => item.Id);
        bytes = new byte[50_001];
        structs = new (byte, byte, byte)[20_001];
        grid = new short[201, 103];
        noneOwn = new Own();
        noneSynchronized = ArrayList.Synchronized(new ArrayList(Items()));
        var set = new SortedSet<Item>(Items());
        noneView = set.GetViewBetween(set.Min, set.Max);
        noneString = new string('x', 50_000);
    }

    static string Count(object o) => o is Array a ? a.Length.ToString() : o.GetType().GetProperty("Count").GetValue(o).ToString();

    static string All() => string.Join(" ", typeof(Sizes).GetFields().Where(f => f.GetValue(null) != null)
        .Select(f => f.Name + "=" + (f.Name.StartsWith("none") ? "none" : Count(f.GetValue(null)))));

    static void Main()
    {
        Plant();
        string sizes = All();
        Console.WriteLine("ready");
        Console.WriteLine("sizes " + sizes);
        Console.In.Read();
    }
}
