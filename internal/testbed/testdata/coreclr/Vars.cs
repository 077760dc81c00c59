// Vars [ROUNDS | spin]
//
// Parks threads under frames whose variables have known values, has the collector move
// their objects, prints "ready" and waits to be killed. It first calls the methods ROUNDS
// times, so that the runtime compiles them again. With "spin", the main thread then runs and allocates.
using System;
using System.Collections.Generic;
using System.IO;
using System.Runtime.CompilerServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Workload;

public enum Side : short { Buy = 1, Sell = -2 }

public struct Range
{
    public int From, To;
    public string Unit;

    [MethodImpl(NoInlining)]
    public int Length() => Vars.Park() + To - From;
}

public class Entity { public long Id = 42; }

public class Order : Entity
{
    public string Sku { get; set; } = Vars.Fresh("A-17");
    public string Password = Vars.Fresh("hunter2");
    public Side Side = Side.Sell;

    [MethodImpl(NoInlining)]
    public int Handle<T, U>(T item, U weight)
    {
        int result = Vars.Park();
        return result + Vars.Use(this) + Vars.Use(item) + Vars.Use(weight);
    }
}

public static class Vars
{
    static bool warming;
    static int started, parked;
    static readonly SemaphoreSlim never = new(0);

    static void Main(string[] args)
    {
        var bodies = new Dictionary<string, ThreadStart>
        {
            ["numbers"] = () => Numbers(-7, 1L << 40, 200, true, 'é', 2.5, Side.Sell, FileShare.Delete, -3),
            ["references"] = () => References(Fresh("naïve"), null, new[] { 1, 2, 3 }, 99L, Fresh("s3cret")),
            ["generic"] = () => new Order().Handle(Fresh("pen"), 12),
            ["structs"] = () => Structs(5),
            ["handler"] = () => Handler(Fresh("kept"), 8),
        };
        if (args.Length > 0 && int.TryParse(args[0], out int rounds))
        {
            warming = true;
            for (int i = 0; i < rounds; i++, Thread.Sleep(5))
                foreach (var body in bodies.Values) body();
            warming = false;
        }
        bodies["loop"] = () => Loop(Fresh("looping"), 100_000);
        bodies["precompiled"] = () => { Arrive(); never.Wait(3_600_000); };
        foreach (var (name, body) in bodies)
        {
            new Thread(body) { Name = name }.Start();
            for (started++; Volatile.Read(ref parked) < started;) Thread.Sleep(1);
        }
        // Other strings then take the places that the objects have left.
        for (int i = 0; i < 3; i++)
        {
            GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
            for (int j = 0; j < 20_000; j++) Use(new string('x', 6));
        }
        Console.WriteLine("ready");
        while (args is ["spin"]) Spin(12345, 1L << 35, Fresh("spinning"));
        Thread.Sleep(Timeout.Infinite);
    }

    static void Arrive() => Interlocked.Increment(ref parked);

    // A literal never moves, and nor does an object with no garbage before it.
    [MethodImpl(NoInlining)]
    public static string Fresh(string text)
    {
        Use(new byte[1000]);
        return new string(text.AsSpan());
    }

    [MethodImpl(NoInlining)]
    public static int Use<T>(T value) => value == null ? 0 : 1;

    [MethodImpl(NoInlining)]
    public static int Park()
    {
        if (warming) return 0;
        Arrive();
        Thread.Sleep(Timeout.Infinite);
        return 0;
    }

    [MethodImpl(NoInlining)]
    static int Numbers(int count, long big, byte level, bool urgent, char letter, double price, Side side, FileShare share, sbyte last)
    {
        int twice = count * 2;
        long dead = big + 1;
        Use(twice);
        if (started >= 0) Use(dead);
        int result = Park();
        return result + Use(count) + Use(big) + Use(level) + Use(urgent) + Use(letter) + Use(price) + Use(side) + Use(share) + Use(last) + Use(twice);
    }

    [MethodImpl(NoInlining)]
    static int References(string name, string nothing, int[] sizes, object boxed, string apiToken)
    {
        string greeting = Fresh("hello"), dead = Fresh("dead");
        Use(greeting);
        if (started >= 0) Use(dead);
        int result = Park();
        return result + Use(name) + Use(nothing) + Use(sizes) + Use(boxed) + Use(apiToken) + Use(greeting);
    }

    [MethodImpl(NoInlining)]
    static int Structs(int start)
    {
        var range = new Range { From = start, To = 9, Unit = Fresh("cm") };
        return ByReference(ref start, ref range) + Use(range);
    }

    [MethodImpl(NoInlining)]
    static int ByReference(ref int total, ref Range within)
    {
        int length = within.Length();
        return length + total + within.To;
    }

    [MethodImpl(NoInlining)]
    static int Throw(string reason, int code)
    {
        Fail();
        return Use(reason) + Use(code);
    }

    [MethodImpl(NoInlining)]
    static void Fail()
    {
        if (started >= 0) throw new InvalidOperationException();
    }

    [MethodImpl(NoInlining)]
    static int Handler(string label, int attempt)
    {
        try { return Throw(Fresh("thrown"), 404); }
        catch (InvalidOperationException) { return Park() + Use(label) + Use(attempt); }
    }

    [MethodImpl(NoInlining)]
    static long Spin(int seed, long limit, string label)
    {
        long sum = 0;
        for (int i = 0; i < 200; i++) sum += Mix(label, limit, seed) + Use(new byte[100]);
        return sum;
    }

    [MethodImpl(NoInlining)]
    static long Mix(string label, long limit, int seed) => seed * limit / label.Length + limit % seed;

    [MethodImpl(NoInlining)]
    static long Loop(string label, int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++)
        {
            sum += i;
            if (i == count - 1) Park();
        }
        return sum + Use(label);
    }
}
