// A library that is deployed in a lower version than App.cs was built against.
[assembly: System.Reflection.AssemblyVersion("2.0.0.0")]

namespace Acme;

public static class Old { public static int Call() => 1; }
