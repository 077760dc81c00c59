// A library in two versions. App.cs is built against the first, and is then run
// with the second, which is compiled with SECOND defined.
using System.Runtime.CompilerServices;

#pragma warning disable CS0436 // the second version has a System.Version of its own

#if SECOND
[assembly: TypeForwardedTo(typeof(Acme.Traveller))]
[assembly: TypeForwardedTo(typeof(Acme.Ring))]
#endif

#if SECOND
namespace System { public class Version { } }
#endif

namespace Acme {

public class Base<T>
{
#if SECOND
    public int Raised(T item) => 1;
    public int RaisedField;
    public Base() { }
    public Base(long size) { }
#endif
}

public class Middle<U> : Base<U[]> { }

public class Store : Middle<string>
{
    public Store() { }
    public static int Overloaded(int n) => 1;
    public static int Overloaded(string s) => 2;
    public static int Overloaded<T>(T[,] grid) => 3;
    public static int Takes(System.Version version) => 1;
    public class Shelf { public class Box { public static int Open() => 1; } }
#if SECOND
    public static int Retyped(long n) => 1;
    public const int Frozen = 1;
    public virtual int Measure(ref int n) => n;
    public int Label { get; set; }
#else
    public Store(long size) { }
    public int Raised(string[] item) => 1;
    public int RaisedField;
    public static int Removed() => 1;
    public static int Retyped(int n) => 1;
    public static int RemovedField;
    public static int Frozen = 1;
    public virtual int Measure(in int n) => n;
    public int Label { get; init; }
    public class RemovedNested { }
#endif
}

public class Cell<T>
{
#if SECOND
    public virtual int Compare<U>(ref T a, U b) => 1;
#else
    public virtual int Compare<U>(in T a, U b) => 1;
#endif
}

public class MarkAttribute : System.Attribute
{
    public MarkAttribute(object value) { }
}

#if !SECOND
public class RemovedType { }
public class Traveller { public class Bag { public static int Pack(Traveller owner) => 1; } }
public class Ring { }
#endif

}
