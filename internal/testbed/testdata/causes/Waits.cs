// Waits locks | starve | idle | throw | null
//
// Stages what goes wrong in a .NET service, prints "ready" and waits to be killed.
// With LOCK defined it needs .NET 9, for System.Threading.Lock.
using System;
using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;

static class Orders
{
#if LOCK
    static readonly Lock stock = new(), prices = new(), left = new(), right = new();
#else
    static readonly object stock = new(), prices = new(), left = new(), right = new();
#endif
    static readonly ReaderWriterLockSlim config = new(), cache = new(), index = new(), routes = new();
    static ReaderWriterLock Legacy { get; } = new();
    static readonly SemaphoreSlim permits = new(0);

    static void Main(string[] args)
    {
        if (args[0] == "locks") Locks();
        if (args[0] == "starve") Starve();
        if (args[0] == "idle") Idle();
        Console.WriteLine("ready");
        if (args[0] == "throw") Task.Run(Price).GetAwaiter().GetResult();
        if (args[0] == "null") Console.WriteLine(Length(null));
        Thread.Sleep(Timeout.Infinite);
    }

    static void Start(string name, ThreadStart body) => new Thread(body) { Name = name }.Start();

    // Each of two threads takes a first step, and a second once both have taken theirs.
    static void Pair(string name, Action a1, Action a2, Action b1, Action b2)
    {
        var both = new Barrier(2);
        Start(name + "-a", () => { a1(); both.SignalAndWait(); a2(); Thread.Sleep(Timeout.Infinite); });
        Start(name + "-b", () => { b1(); both.SignalAndWait(); b2(); Thread.Sleep(Timeout.Infinite); });
    }

#if LOCK
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Enter(Lock gate, int timeout = Timeout.Infinite) => gate.TryEnter(timeout) ? 2 : 3;
#else
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Enter(object gate, int timeout = Timeout.Infinite) => Monitor.TryEnter(gate, timeout) ? 2 : 3;
#endif

    static void Locks()
    {
        const int hour = 3_600_000;
        Pair("lock", () => Enter(stock), () => Enter(prices), () => Enter(prices), () => Enter(stock));
        Pair("timed", () => Enter(left), () => Enter(right, hour), () => Enter(right), () => Enter(left));
        Pair("rw", config.EnterWriteLock, () => Legacy.AcquireReaderLock(Timeout.Infinite),
            () => Legacy.AcquireWriterLock(Timeout.Infinite), config.EnterReadLock);
        Pair("upgrade", cache.EnterUpgradeableReadLock, cache.EnterWriteLock, cache.EnterReadLock, () => { });
        Pair("upgradeable", index.EnterUpgradeableReadLock, () => { }, () => { }, index.EnterWriteLock);
        Pair("writer", routes.EnterWriteLock, () => { }, () => { }, () => routes.TryEnterWriteLock(hour));
        for (int i = 0; i < 5; i++) Start("permit", () => permits.Wait());
        // The locks move while threads wait for them.
        Thread.Sleep(300);
        GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
    }

    static readonly ManualResetEventSlim never = new();
    static readonly CountdownEvent taken = new(4);

    // Each item queues three more on its worker's own list.
    static void Handle()
    {
        for (int i = 0; i < 3; i++) Task.Run(() => { });
        taken.Signal();
        never.Wait();
    }

    static void Starve()
    {
        ThreadPool.SetMinThreads(4, 4);
        ThreadPool.SetMaxThreads(4, 4);
        var all = new Barrier(4);
        for (int i = 0; i < 4; i++) Task.Run(() => { all.SignalAndWait(); Queue(); all.SignalAndWait(); Handle(); });
        taken.Wait();
    }

    static void Queue()
    {
        for (int i = 0; i < 125; i++) ThreadPool.QueueUserWorkItem(_ => { });
    }

    static void Idle()
    {
        var jobs = new BlockingCollection<int>();
        for (int i = 0; i < 5; i++) Start("consumer", () => jobs.Take());
        Task.WaitAll(Task.Run(() => Task.Delay(10)), Task.Run(() => { }));
        Task.Delay(3_600_000);
    }

    static async Task Price()
    {
        await Task.Yield();
        throw new InvalidOperationException("order 42 has no lines", new FormatException("bad sku"));
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Length(string text) => text.Length;
}
