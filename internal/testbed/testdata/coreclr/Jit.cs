// Jit [ROUNDS | busy]
//
// Makes the JIT compile code with every kind of reference, on one thread and in a
// fixed order, prints "ready" and waits to be killed. Built with CHANGED, it
// differs in one constant, one string, one table and one caught type.
// With "busy", two threads run it all for ever.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;

namespace Workload;

interface IShape
{
    double Area();
    int Corners();
}

record Square(double Side) : IShape
{
    public double Area() => Side * Side;
    public int Corners() => 4;
}

record Circle(double Radius) : IShape
{
    public double Area() => Math.PI * Radius * Radius;
    public int Corners() => 0;
}

static class Tally<T>
{
    public static int Count;
    public static T Last;
}

static unsafe class Jit
{
    static int counter;
    static string label = "label";
    static DateTime stamp;
    [ThreadStatic] static int perThread;

    [DllImport("libc")] static extern int getpid();

#if CHANGED
    const int Factor = 1237;
    const string Greeting = "goodbye";
    static ReadOnlySpan<byte> Table => [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 37];
#else
    const int Factor = 1231;
    const string Greeting = "welcome";
    static ReadOnlySpan<byte> Table => [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31];
#endif

    static void Main(string[] args)
    {
        if (args is ["busy"])
        {
            for (int i = 0; i < 2; i++) new Thread(Busy).Start();
            Console.WriteLine("ready");
            return;
        }
        // The JIT calls this helper directly only once it is compiled, which another thread may do at any time.
        RuntimeHelpers.PrepareMethod(typeof(System.Buffer).GetMethod("BulkMoveWithWriteBarrier", BindingFlags.NonPublic | BindingFlags.Static).MethodHandle);
        long sum = 0;
        for (int round = args.Length > 0 ? int.Parse(args[0]) : 1; round > 0; round--)
        {
            sum += Own() + Framework();
            if (round > 1) Thread.Sleep(20); // lets tiered compilation catch up
        }
        GC.KeepAlive(sum);
        Thread.Sleep(1);
        Console.WriteLine("ready");
        Thread.Sleep(Timeout.Infinite);
    }

    static void Busy()
    {
        for (int round = 0; ; round++)
        {
            Own();
            for (int i = 0; i < 20; i++) Framework();
            if (round % 4 == 0) GC.Collect(0);
        }
    }

    [MethodImpl(NoInlining)]
    static long Own()
    {
        Func<int, int> indirect = Scale;
        return indirect(1) + Inlines(2) + Calls(3) + Greet().Length + Inside(101) + Throws(1) + Lookup(4) + Catches() + Statics() + Switch(2) + Native()
            + Dispatch(new Square(2)) + Dispatch(new Circle(1)) + Shared("text").Count + Types(label) + Loop(200_000) + Buffer(8);
    }

    static int Scale(int x) => x * Factor;

    [MethodImpl(NoInlining)]
    static int Inlines(int x) => Scale(x) + 1;

    [MethodImpl(NoInlining)]
    static int Calls(int x) => Inlines(x) + 1;

    [MethodImpl(NoInlining)]
    static string Greet() => Greeting;

    [MethodImpl(NoInlining)]
    static int Inside(int i) => Greeting.AsSpan().IndexOf((char)i);

    // The literal of a throw is not made until it is needed, so the code has only its token.
    [MethodImpl(NoInlining)]
    static int Throws(int i) => i >= 0 ? i : throw new ArgumentException(Greeting);

    [MethodImpl(NoInlining)]
    static int Lookup(int i) => Table[i];

    [MethodImpl(NoInlining)]
    static int Catches()
    {
        try { return int.Parse("x"); }
#if CHANGED
        catch (SystemException) { return 1; }
#else
        catch (FormatException) { return 1; }
#endif
        finally { counter++; }
    }

    [MethodImpl(NoInlining)]
    static int Statics()
    {
        stamp = stamp.AddTicks(1);
        Tally<string>.Last = label;
        return counter++ + perThread++ + Tally<long>.Count++;
    }

    [MethodImpl(NoInlining)]
    static int Switch(int x)
    {
        switch (x)
        {
            case 0: return Calls(x);
            case 1: return Lookup(x) + 1;
            case 2: return (int)(x * 2.75);
            case 3: return counter;
            case 4: return label.Length;
            default: return 0;
        }
    }

    [MethodImpl(NoInlining)]
    static int Native() => getpid() & 0;

    [MethodImpl(NoInlining)]
    static int Dispatch(IShape shape) => (int)shape.Area() + shape.Corners();

    [MethodImpl(NoInlining)]
    static List<T> Shared<T>(T item) => [item];

    [MethodImpl(NoInlining)]
    static int Types(object value) => value is Square ? 0 : typeof(Circle).Name.Length + new int[2, 3].Length;

    [MethodImpl(NoInlining)]
    static long Loop(int count)
    {
        long sum = 0;
        for (int i = 0; i < count; i++) sum += i ^ counter;
        return sum;
    }

    [MethodImpl(NoInlining)]
    static int Buffer(int size)
    {
        Span<char> text = stackalloc char[size];
        size.TryFormat(text, out int written);
        return written;
    }

    [MethodImpl(NoInlining)]
    static int Framework()
    {
        var words = Regex.Matches("the quick brown fox jumps over the lazy dog", @"\b\w{3,}\b").Select(m => m.Value).ToList();
        var counts = new ConcurrentDictionary<int, int>(words.GroupBy(w => w.Length).ToDictionary(g => g.Key, g => g.Count()));
        var sorted = new SortedDictionary<string, decimal>(words.Distinct().ToDictionary(w => w, w => w.Length / 3m));
        string json = JsonSerializer.Serialize(new { words, counts, sorted, shape = new Square(1.5) });
        Expression<Func<int, string>> tree = n => json.Substring(n) + "!";
        using var reader = new StreamReader(new MemoryStream(Encoding.UTF8.GetBytes(json)));
        return JsonDocument.Parse(reader.ReadToEnd()).RootElement.GetProperty("words").GetArrayLength() + (compiled ??= tree.Compile())(1).Length
            + new Uri("https://example.org/a?b=c").Query.Length + $"{1234.5:N2} {new DateTime(2001, 2, 3):O}".Length;
    }

    static Func<int, string> compiled;
}
