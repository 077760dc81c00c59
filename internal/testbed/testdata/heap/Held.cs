// Memory that is held in each way that .NET has, a different number of megabytes in each.
// Usage: dotnet Held.dll [busy]. Prints the collector's own count and "ready".
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

struct Pair { public long Number; public object First; public double Other; public object Second; }
sealed class Outer { public int Count = -7; public DayOfWeek Day = DayOfWeek.Friday; public string Text = "h\u00e9llo"; public Pair Inner; }
sealed class Cell { public Cell Next; }
sealed class Mortal { public byte[] Data; ~Mortal() { } }
sealed class Blocker { ~Blocker() { Held.Blocked.Set(); Thread.Sleep(-1); } }
static class Cache<T> { public static object Items; [ThreadStatic] public static object Local; }
public sealed class Plugin { static object table; public Plugin() => table = new byte[9 << 20]; }

static class Held
{
    public static readonly ManualResetEventSlim Blocked = new();
    static readonly CountdownEvent started = new(3);
    static readonly ConditionalWeakTable<object, object> attached = new();
    static object key = new(), plugin;
    static Pair boxed;
    static Pair[] pairs = new Pair[3];
    static Outer[,] grid = new Outer[2, 2];
    static Cell cells;
    static object Property { get; set; }
    static volatile object garbage;

    static byte[] Block(int megabytes) => new byte[megabytes << 20];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Plant()
    {
        Cache<string>.Items = Block(1);
        boxed.Second = Block(2);
        pairs[2].Second = Block(3);
        grid[1, 1] = new Outer { Inner = { Second = Block(4) } };
        attached.Add(key, Block(5));
        for (int i = 0; i < 20_000; i++) GCHandle.Alloc(key, GCHandleType.Weak); // more than one segment has room for
        GCHandle.Alloc(Block(6));
        GCHandle.Alloc(Block(7), GCHandleType.Pinned);
        Property = GC.AllocateArray<byte>(8 << 20, pinned: true);
        var context = new AssemblyLoadContext("plugins", isCollectible: true);
        plugin = Activator.CreateInstance(context.LoadFromAssemblyPath(typeof(Held).Assembly.Location).GetType("Plugin"));
        context.Unload();
        for (int i = 0; i < 20_000; i++) cells = new Cell { Next = cells };
        new Blocker();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Abandon()
    {
        new Mortal { Data = Block(10) };
    }

    static void Inside()
    {
        ref byte middle = ref Block(11)[1000];
        Cache<int>.Local = Block(12);
        started.Signal();
        Thread.Sleep(-1);
        middle++;
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Optimized()
    {
        var kept = Block(13);
        started.Signal();
        lock (attached) Monitor.Wait(attached);
        GC.KeepAlive(kept);
    }

    static void Handling()
    {
        try { throw new Exception(); }
        catch (Exception)
        {
            var caught = Block(14);
            started.Signal();
            Thread.Sleep(-1);
            GC.KeepAlive(caught);
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    static void Spin(object block)
    {
        for (long i = 1; ; i++)
        {
            garbage = new Cell[i % 5000 == 0 ? 20_000 : i % 50];
            if (i % 1_000_000 == 0) GC.Collect(2, GCCollectionMode.Forced, blocking: i % 2_000_000 == 0);
            GC.KeepAlive(block);
        }
    }

    static void Main(string[] args)
    {
        Console.WriteLine("started"); // so that the console is made before the count
        Plant();
        GC.Collect();
        Blocked.Wait();
        Abandon();
        foreach (var body in new ThreadStart[] { Inside, Optimized, Handling }) new Thread(body) { Name = body.Method.Name }.Start();
        started.Wait();
        if (args.Length > 0) new Thread(() => Spin(Block(15))) { Name = "Spin" }.Start();
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        long total = GC.GetTotalMemory(false);
        Console.WriteLine("total " + total);
        Console.WriteLine("ready");
        Thread.Sleep(-1);
    }
}
