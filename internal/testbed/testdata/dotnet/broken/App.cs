// Runs each case, and prints its name and what it throws. A case is on one line,
// so that the line of a use can be found by its name.
using System;
using System.Reflection;
using Acme;

foreach (MethodInfo method in typeof(Cases).GetMethods(BindingFlags.Public | BindingFlags.Static))
{
    string outcome = "ok";
    try { method.Invoke(null, null); }
    catch (TargetInvocationException e) { outcome = e.InnerException.GetType().Name; }
    Console.WriteLine($"{method.Name} {outcome}");
}

static class Cases
{
    public static int Overloads() => Store.Overloaded(1) + Store.Overloaded("") + Store.Overloaded(new int[1, 1]);
    public static int NestedTwice() => Store.Shelf.Box.Open();
    public static int MethodInGenericBase() => new Store().Raised(null);
    public static int Forwarded() => Traveller.Bag.Pack(new Traveller());
    public static object ArrayMethods() { var grid = new Store[1, 1]; grid[0, 0] = null; return grid[0, 0]; }
    [Mark(Colour.Green)] public static int AttributeWithMissingEnum() => 1;

    public static int AssemblyGone() => Gone.Call();
    public static int AssemblyTooOld() => Old.Call();
    public static object TypeRemoved() => new RemovedType();
    public static object NestedTypeRemoved() => new Store.RemovedNested();
    public static object TypeArgumentRemoved() => new Cell<RemovedType[]>();
    public static object ForwardedInCycle() => new Ring();
    public static int MethodRemoved() => Store.Removed();
    public static int ParameterRetyped() => Store.Retyped(1);
    public static int ParameterOfAnotherAssembly() => Store.Takes(null);
    public static object ConstructorOnlyInBase() => new Store(1);
    public static object InitBecameSet() => new Store { Label = 1 };
    public static int FieldRemoved() => Store.RemovedField;
    public static int FieldOnlyInBase() => new Store().RaisedField;
    public static int FieldBecameConstant() => Store.Frozen;
    public static int InBecameRef() => new Store().Measure(1);
    public static int InBecameRefOnInstance() => new Cell<int>().Compare(1, "");
}
