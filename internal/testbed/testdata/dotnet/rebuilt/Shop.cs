// One library, built three ways. MOVED puts declarations in another order, which
// renumbers tokens and every name that the compiler makes up. CHANGED plants one
// change in each member whose name starts with "Changed".
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading.Tasks;

namespace Acme;

#if MOVED
public partial class Shop { public static object Pair(int n) => new { Left = n, Right = "r" }; }
public partial class Shop { public static Func<int> Capture(string text) { int n = text.Length; return () => n++ + text.Length; } }
public partial class Shop { public static int Count(int[] items) => items.Count(i => i > 9) + items.Select(Math.Abs).Sum(); }
public class Plain { public static string Hello() => "hello " + Guid.Empty; }
#endif

public partial class Shop
{
    public static Func<int> Capture(int n) => () => n++;
    public static object Single(int n) => new { Only = n };
    public static int Count(List<long> items) => items.Count(i => i > 3) + items.Select(Math.Sign).Sum();
    public static Func<T, T> Identity<T>() => item => item;
    public static Func<T> Hold<T>(T item) => () => item;
    public static async Task<int> Later(int n) { await Task.Yield(); return await Task.Run(async () => { await Task.Yield(); return n; }); }
    public static IEnumerable<int> Upto(int n) { for (int i = 0; i < n; i++) yield return Twice(i); static int Twice(int k) => 2 * k; }
    public static int Pick(int n) => n switch { 0 => 5, 1 => 7, 2 => 11, 3 => 13, _ => -1 };
    public static T Make<T>(in double scale, string unit = "m") where T : class, IDisposable, new() => new T();
    public event Action Opened;
    public int Shelves { get; private set; }
    [DllImport("c", EntryPoint = "getenv")] static extern IntPtr Variable([MarshalAs(UnmanagedType.LPStr)] string name);

#if CHANGED
    public static string ChangedLiteral() => "closed";
    public static int ChangedCallee(int a, int b) => Math.Min(a, b);
    public static int[] ChangedArray() => [2, 3, 5, 7, 11, 17];
    [Obsolete("gone soon")] public static void ChangedAttribute() { }
    public static void ChangedDefault(int n = 2) { }
    public static void ChangedHandler(Action run) { try { run(); } catch (FormatException) { } }
    public static Func<int, int> ChangedLambda() => n => n + 2;
    public static Func<int, int>[] ChangedLambdaOrder() => [n => n * 5, n => n * 3];
    public static Func<int, int>[] ChangedLambdaCount() => [n => n * 9, n => n * 7];
#else
    public static string ChangedLiteral() => "open";
    public static int ChangedCallee(int a, int b) => Math.Max(a, b);
    public static int[] ChangedArray() => [2, 3, 5, 7, 11, 13];
    [Obsolete("gone later")] public static void ChangedAttribute() { }
    public static void ChangedDefault(int n = 1) { }
    public static void ChangedHandler(Action run) { try { run(); } catch (TimeoutException) { } }
    public static Func<int, int> ChangedLambda() => n => n + 1;
    public static Func<int, int>[] ChangedLambdaOrder() => [n => n * 3, n => n * 5];
    public static Func<int, int>[] ChangedLambdaCount() => [n => n * 7];
#endif
}

#if CHANGED
public static class ChangedConstant { public const int Limit = 11; }
public struct ChangedFieldOrder { public int Second, First; }
[StructLayout(LayoutKind.Explicit)] public struct ChangedOffset { [FieldOffset(8)] public int Value; }
#else
public static class ChangedConstant { public const int Limit = 10; }
public struct ChangedFieldOrder { public int First, Second; }
[StructLayout(LayoutKind.Explicit)] public struct ChangedOffset { [FieldOffset(4)] public int Value; }
#endif

#if !MOVED
public class Plain { public static string Hello() => "hello " + Guid.Empty; }
public partial class Shop { public static int Count(int[] items) => items.Count(i => i > 9) + items.Select(Math.Abs).Sum(); }
public partial class Shop { public static Func<int> Capture(string text) { int n = text.Length; return () => n++ + text.Length; } }
public partial class Shop { public static object Pair(int n) => new { Left = n, Right = "r" }; }
#endif
