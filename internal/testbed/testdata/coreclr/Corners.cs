// Corners [throw | null | overflow | lost]
//
// Parks threads in the places that Target.cs leaves out, prints "ready" and waits
// to be killed. With an argument, a thread named "crasher" then ends the process,
// or with "lost" calls the function of that name in $LOST_LIBRARY.
// Tests find a line by the word in its trailing comment.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Workload;

public struct Point : IComparable<Point>
{
    public int X;

    public int CompareTo(Point other) => Corners.Park();
}

public class Holder<T>
{
    [MethodImpl(NoInlining)]
    public int Hold<U>(U value) => Corners.Park() + 1;

    // In these, the GC info says where the generic context is.
    [MethodImpl(NoInlining)]
    public int Locked() { lock (this) return Corners.Park() + 1; }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    public static object Late() => Corners.Park() > 0 ? new T[1] : null;
}

public static unsafe class Corners
{
    static readonly object thin = new(), waitedOn = new();
    static readonly List<string> contended = new();
    static int started, parked;

    delegate int Comparer(int* a, int* b);

    [DllImport("libc")] static extern void qsort(int* items, nuint count, nuint size, Comparer compare);

    static void Main(string[] args)
    {
        Thread.CurrentThread.Name = "главный поток";
        Start("osr", () => Loop(1_000_000));
        Start("optimized", () => Optimized());
        Start("stackalloc", () => Alloca(100));
        Start("finally", Finally);
        Start("filter", Filter);
        Start("fault", () => CatchFault(null));
        Start("cctor", () => RuntimeHelpers.RunClassConstructor(typeof(Slow).TypeHandle));
        Start("generic", () => new Holder<KeyValuePair<int, Point[]>>().Hold(new Point()));
        Start("generic-this", () => new Holder<Uri>().Locked());
        Start("generic-type", () => Holder<string>.Late());
        Start("framework", () => new List<Point> { new(), new() }.Sort());
        Start("marshalled", Marshalled);
        Start("reflection", () => typeof(Corners).GetMethod(nameof(Plain)).Invoke(null, null));
        Start("multicast", () => Call((Func<int>)(() => 0) + Plain));
        Start("dynamic", Dynamic);
        Start("emitted", Emitted);
        Start("in-memory", InMemory);
        Start("thin", () => { lock (thin) Park(); });
        Start("monitor-wait", () => { lock (waitedOn) { Arrive(); Monitor.Wait(waitedOn); } });
        Start("owner", () => { lock (contended) Park(); });
        Start("waiter", () => { Arrive(); lock (contended) { } });
        Thread.Sleep(300); // the waiter stops spinning
        Console.WriteLine("ready");
        if (args.Length > 0) Start("crasher", () => Crash(args[0], null));
        Thread.Sleep(Timeout.Infinite);
    }

    static void Start(string name, ThreadStart body)
    {
        new Thread(body, 1 << 20) { Name = name }.Start();
        for (started++; Volatile.Read(ref parked) < started;) Thread.Sleep(1);
    }

    static void Arrive() => Interlocked.Increment(ref parked);

    [MethodImpl(NoInlining)]
    public static int Park()
    {
        Arrive();
        Thread.Sleep(Timeout.Infinite); // park
        return 0;
    }

    [MethodImpl(NoInlining)]
    public static int Plain() => Park() + 1; // plain

    [MethodImpl(NoInlining)]
    public static int Call(Func<int> callee) => callee() + 1; // call

    [MethodImpl(NoInlining)]
    static long Loop(int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++)
        {
            sum += i;
            if (i == count - 1) sum += Park(); // loop
        }
        return sum;
    }

    [MethodImpl(NoInlining | AggressiveOptimization)]
    static int Optimized() => Park() + 1;

    // A stackalloc in a loop makes the JIT leave tier 0 out.
    [MethodImpl(NoInlining)]
    static int Alloca(int size)
    {
        int sum = 0;
        for (int i = 0; i < size; i++)
        {
            int* scratch = stackalloc int[size];
            scratch[i] = Park();
            sum += scratch[0];
        }
        return sum;
    }

    [MethodImpl(NoInlining)]
    static void Throw() => throw new InvalidOperationException("expected");

    [MethodImpl(NoInlining)]
    static void Finally()
    {
        try
        {
            try { Throw(); }
            finally { Park(); } // finally
        }
        catch (InvalidOperationException) { }
    }

    [MethodImpl(NoInlining)]
    static void Filter()
    {
        try { Throw(); }
        catch (Exception) when (Park() == 0) { } // filter
    }

    [MethodImpl(NoInlining)]
    static int CatchFault(int[] items)
    {
        try { return items[0]; }
        catch (NullReferenceException) { return Park(); } // fault
    }

    static class Slow
    {
        static Slow() => Park();
    }

    [MethodImpl(NoInlining)]
    static void Marshalled()
    {
        int* items = stackalloc int[] { 2, 1 };
        qsort(items, 2, sizeof(int), (a, b) => Park() + 1);
    }

    static void EmitCall(ILGenerator il)
    {
        il.Emit(OpCodes.Call, typeof(Corners).GetMethod(nameof(Park)));
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ret);
    }

    static void Dynamic()
    {
        var method = new DynamicMethod("MadeAtRunTime", typeof(int), null);
        EmitCall(method.GetILGenerator());
        Call(method.CreateDelegate<Func<int>>());
    }

    static void Emitted()
    {
        TypeBuilder type = AssemblyBuilder.DefineDynamicAssembly(new AssemblyName("Proxies"), AssemblyBuilderAccess.Run)
            .DefineDynamicModule("Proxies").DefineType("Made.Proxy", TypeAttributes.Public);
        EmitCall(type.DefineMethod("Forward", MethodAttributes.Public | MethodAttributes.Static, typeof(int), null).GetILGenerator());
        Call(type.CreateType().GetMethod("Forward").CreateDelegate<Func<int>>());
    }

    static void InMemory()
    {
        string path = typeof(Corners).Assembly.Location;
        if (path == "") Park(); // in a single file
        Assembly copy = new AssemblyLoadContext("plugin", isCollectible: true).LoadFromStream(File.OpenRead(path));
        copy.GetType(typeof(Corners).FullName).GetMethod(nameof(Call)).CreateDelegate<Func<Func<int>, int>>()(Park);
    }

    [MethodImpl(NoInlining)]
    static int Endless(int depth) => Endless(depth + 1) + 1;

    [MethodImpl(NoInlining)]
    static int Crash(string how, int[] items)
    {
        if (how == "throw") throw new InvalidDataException("bad frame", new FormatException("not a number")); // throw
        if (how == "overflow") return Endless(0) + 1; // overflow
        if (how == "lost")
            ((delegate* unmanaged<int>)NativeLibrary.GetExport(NativeLibrary.Load(Environment.GetEnvironmentVariable("LOST_LIBRARY")), "lost"))();
        return items[0]; // null
    }
}
